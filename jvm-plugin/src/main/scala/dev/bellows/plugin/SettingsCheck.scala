package dev.bellows.plugin

import org.apache.spark.sql.internal.SQLConf

import dev.bellows.conf.Settings
import dev.bellows.serde.OperatorNames

/** Rejects bad values of `spark.bellows.*` settings, and warns of keys that are not settings. */
private[plugin] object SettingsCheck {

  /** Checks every setting when the application starts. */
  def checkApplication(settings: Map[String, String]): Unit = {
    Settings.warnAboutUnknownKeys(settings.keys)
    val conf = new SQLConf
    for (setting <- Settings.all; value <- settings.get(setting.key))
      conf.setConfString(setting.key, value)
    // Reading a setting throws if its value is invalid.
    Seq(Settings.Enabled, Settings.DryRun, Settings.Jit).foreach(_.isOn(conf))
    Seq(Settings.MaxBroadcastSize, Settings.SmallStageSize).foreach(_.bytes(conf))
    Settings.ExpectedCores.count(conf)
    checkNames(conf)
  }

  /**
   * Checks the keys and the excluded names before each query, as a session can change them. The
   * other values are checked when they are read.
   */
  def checkQuery(conf: SQLConf): Unit = {
    Settings.warnAboutUnknownKeys(conf.getAllConfs.keys)
    if (Settings.isRequested(conf) || Settings.DryRun.isOn(conf)) checkNames(conf)
  }

  /** Throws if an excluded operator or rule does not exist. */
  private def checkNames(conf: SQLConf): Unit = {
    def check(setting: Settings.Setting, known: => Seq[String]): Unit =
      for (name <- setting.names(conf) if !known.contains(name)) {
        throw new IllegalArgumentException(
          s"${setting.key} names '$name', which is not one of ${known.distinct.sorted.mkString(", ")}")
      }
    check(Settings.ExcludedOperators, OperatorNames.byClass.values.toSeq)
    check(Settings.ExcludedRules, OptimizerRules.all.map(_.name))
  }
}

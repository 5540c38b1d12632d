package dev.bellows.conf

import java.util.concurrent.ConcurrentHashMap

import scala.util.Try

import org.apache.commons.text.similarity.LevenshteinDistance
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.sql.internal.SQLConf
import org.slf4j.LoggerFactory

/** The `spark.bellows.*` settings. Most are read when a query is planned or starts to run. */
private[bellows] object Settings {

  /** One setting. `meaning` is its description in `docs/reference.md`. */
  final case class Setting(key: String, default: String, meaning: String) {
    def text(conf: SQLConf): String = conf.getConfString(key, default).trim

    def isOn(conf: SQLConf): Boolean = text(conf) match {
      case value if value.equalsIgnoreCase("true") => true
      case value if value.equalsIgnoreCase("false") => false
      case value => throw new IllegalArgumentException(s"$key must be true or false, not '$value'")
    }

    /** Parses a size in Spark's notation, such as `64m`. `None` if the setting is empty. */
    def bytes(conf: SQLConf): Option[Long] = Some(text(conf)).filter(_.nonEmpty).map { value =>
      try JavaUtils.byteStringAsBytes(value)
      catch {
        case _: IllegalArgumentException =>
          throw new IllegalArgumentException(s"$key must be a size such as 64m, not '$value'")
      }
    }

    /** Parses a positive whole number. `None` if the setting is empty. */
    def count(conf: SQLConf): Option[Int] = Some(text(conf)).filter(_.nonEmpty).map { value =>
      Try(value.toInt).filter(_ > 0).getOrElse {
        throw new IllegalArgumentException(s"$key must be a positive whole number, not '$value'")
      }
    }

    /** The items of a comma-separated list. */
    def names(conf: SQLConf): Seq[String] =
      text(conf).split(',').map(_.trim).filter(_.nonEmpty).toSeq
  }

  val Enabled: Setting = Setting("spark.bellows.enabled", "true", "Whether anything runs natively.")

  val DryRun: Setting = Setting(
    "spark.bellows.dryRun",
    "false",
    "Whether to run on plain Spark, and only log which operators would be native, and why the others would not.")

  val Jit: Setting = Setting(
    "spark.bellows.jit.enabled",
    "true",
    "Whether fused segments are compiled. If not, the vectorised evaluator runs them.")

  val ExcludedOperators: Setting = Setting(
    "spark.bellows.excludedOperators",
    "",
    "Operators to leave on Spark, by the names in the table of operators, with commas between.")

  val ExcludedRules: Setting = Setting(
    "spark.bellows.excludedRules",
    "",
    "Rules to switch off, by the names in the table of rules, with commas between.")

  val MaxBroadcastSize: Setting = Setting(
    "spark.bellows.maxBroadcastSize",
    "",
    "The size limit of the broadcasts that `BroadcastSmallSide` and `FilterByKeys` add. If empty, it is 256 MiB, or less with a small driver or executor, and it is zero if you have set one of Spark's `autoBroadcastJoinThreshold`s. Spark's own limits on a broadcast's size cap it."
  )

  val ExpectedCores: Setting = Setting(
    "spark.bellows.expectedCores",
    "",
    "How many tasks the rules expect to run at once, which decides whether a broadcast or a skew split pays. If empty, it follows from Spark's default parallelism and the executors that the application may get. Set it if something other than Spark scales the cluster."
  )

  val SmallStageSize: Setting = Setting(
    "spark.bellows.smallStageSize",
    "32m",
    "How much data a task may process to save one query stage, as `InlineSmallShuffles` and `InlineSmallBroadcasts` do. Zero turns both off."
  )

  val all: Seq[Setting] =
    Seq(
      Enabled,
      DryRun,
      Jit,
      ExcludedOperators,
      ExcludedRules,
      MaxBroadcastSize,
      ExpectedCores,
      SmallStageSize)

  /** Whether Bellows changes this session's query plans at all. */
  def isActive(conf: SQLConf): Boolean = isRequested(conf) && ApplicationFallback.reason.isEmpty

  /**
   * Whether the user has asked for native execution. The application may still have to fall back:
   * see [[ApplicationFallback]].
   */
  def isRequested(conf: SQLConf): Boolean = Enabled.isOn(conf) && !DryRun.isOn(conf)

  private val Prefix = "spark.bellows."
  private val warnedKeys = ConcurrentHashMap.newKeySet[String]

  /** Logs a warning, once per key, for each `spark.bellows.*` key that is not a setting. */
  def warnAboutUnknownKeys(keys: Iterable[String]): Unit =
    for (key <- keys if key.regionMatches(true, 0, Prefix, 0, Prefix.length)) {
      if (!all.exists(_.key == key) && warnedKeys.add(key)) {
        val nearest =
          all.minBy(setting => LevenshteinDistance.getDefaultInstance.apply(setting.key, key))
        LoggerFactory
          .getLogger("dev.bellows.Settings")
          .warn(s"$key is not a setting, and is ignored. The nearest is ${nearest.key}.")
      }
    }
}

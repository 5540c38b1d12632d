package dev.bellows.conf

import org.apache.spark.SparkEnv
import org.slf4j.LoggerFactory

/**
 * The reason why a whole application must run on plain Spark, if one has come up since it started.
 * Spark creates session extensions by reflection, so the driver plugin cannot hand this to them.
 */
private[bellows] object ApplicationFallback {

  /** Keyed by `SparkEnv`, because one JVM can run several applications in turn. */
  @volatile private var recorded: Option[(SparkEnv, String)] = None

  def reason: Option[String] = recorded.collect { case (env, why) if env eq SparkEnv.get => why }

  /** Leaves all later queries to Spark. Only the driver calls this. */
  def record(why: String): Unit = if (reason.isEmpty) {
    recorded = Some((SparkEnv.get, why))
    LoggerFactory
      .getLogger("dev.bellows.ApplicationFallback")
      .warn(s"This application runs on plain Spark, as $why.")
  }
}

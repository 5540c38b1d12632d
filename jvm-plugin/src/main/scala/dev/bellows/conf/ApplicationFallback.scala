package dev.bellows.conf

import org.apache.spark.SparkEnv
import org.slf4j.LoggerFactory

/**
 * Records why a whole application must fall back to plain Spark, if a reason has come up since the
 * application started. This is global state because Spark creates session extensions by reflection,
 * so the driver plugin cannot pass the reason to them.
 */
private[bellows] object ApplicationFallback {

  /** Keyed by `SparkEnv`, because one JVM can run several applications in turn. */
  @volatile private var recorded: Option[(SparkEnv, String)] = None

  def reason: Option[String] = recorded.collect {
    case (env, cause) if env eq SparkEnv.get => cause
  }

  /** Makes all later queries run on plain Spark. Only the driver calls this. */
  def record(cause: String): Unit = if (reason.isEmpty) {
    recorded = Some((SparkEnv.get, cause))
    LoggerFactory
      .getLogger("dev.bellows.ApplicationFallback")
      .warn(s"This application runs on plain Spark, as $cause.")
  }
}

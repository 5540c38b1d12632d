package dev.bellows

import java.util.{Collections, Map => JavaMap}

import org.apache.spark.{SparkConf, SparkContext}
import org.apache.spark.api.plugin.{DriverPlugin, ExecutorPlugin, PluginContext, SparkPlugin}
import org.apache.spark.sql.bellows.QueryAccess
import org.apache.spark.sql.internal.StaticSQLConf
import org.slf4j.LoggerFactory

import dev.bellows.boundary.NativeLibrary
import dev.bellows.memory.{Container, OffHeapShare}
import dev.bellows.planner.BellowsExtension

/** What `spark.plugins` names. It adds the planner's rules to the user's session extensions. */
class BellowsPlugin extends SparkPlugin {
  override def driverPlugin(): DriverPlugin = new DriverPlugin {
    override def init(context: SparkContext, plugin: PluginContext): JavaMap[String, String] = {
      val conf = QueryAccess.liveConf(context)
      refusal(conf) match {
        case Some(reason) =>
          val log = LoggerFactory.getLogger(classOf[BellowsPlugin])
          log.warn(s"$reason. This application runs on plain Spark.")
        case None =>
          val key = StaticSQLConf.SPARK_SESSION_EXTENSIONS.key
          val theirs = conf.get(key, "").split(',').map(_.trim).filter(_.nonEmpty)
          conf.set(key, (theirs :+ classOf[BellowsExtension].getName).distinct.mkString(","))
      }
      Collections.emptyMap()
    }
  }

  private def refusal(conf: SparkConf): Option[String] =
    try {
      NativeLibrary.load()
      OffHeapShare.applyTo(conf)
      Container.ofExecutors(conf).flatMap(_.shortage)
    } catch { case refusal: UnsupportedOperationException => Some(refusal.getMessage) }

  /** An executor loads the library for its first native task. */
  override def executorPlugin(): ExecutorPlugin = null
}

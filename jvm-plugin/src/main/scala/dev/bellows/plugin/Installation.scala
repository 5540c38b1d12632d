package dev.bellows.plugin

import org.apache.spark.SparkContext
import org.apache.spark.sql.bellows.{FallbackTab, QueryAccess}
import org.apache.spark.sql.internal.StaticSQLConf.{
  SPARK_CACHE_SERIALIZER,
  SPARK_SESSION_EXTENSIONS
}

import dev.bellows.cache.CacheSerializer
import dev.bellows.conf.ApplicationFallback
import dev.bellows.explain.Report
import dev.bellows.jni.NativeLibrary
import dev.bellows.memory.ExecutorSetup

/** Adds the planner's rules to the user's session extensions, and the cache's serialiser. */
private[bellows] object Installation {

  /** Throws an `UnsupportedOperationException` that says why the application must run without. */
  def install(context: SparkContext, isAsBuilt: Boolean): Unit = {
    def refuse(reason: String) = throw new UnsupportedOperationException(reason)
    if (!isAsBuilt) {
      LinkageCheck.firstFault.foreach(fault =>
        refuse(s"This build of Spark ${context.version} differs from Apache's: $fault"))
    }
    val conf = QueryAccess.liveConf(context)
    SettingsCheck.ofApplication(conf.getAll.toMap)
    NativeLibrary.load()
    ExecutorSetup(context).foreach(ApplicationFallback.record)
    val theirs =
      conf.get(SPARK_SESSION_EXTENSIONS.key, "").split(',').map(_.trim).filter(_.nonEmpty)
    conf.set(
      SPARK_SESSION_EXTENSIONS.key,
      (theirs :+ classOf[BellowsExtension].getName).distinct.mkString(","))
    conf.setIfMissing(SPARK_CACHE_SERIALIZER.key, classOf[CacheSerializer].getName)
  }

  def addTab(context: SparkContext): Unit = FallbackTab.attach(context, Report.summary)
}

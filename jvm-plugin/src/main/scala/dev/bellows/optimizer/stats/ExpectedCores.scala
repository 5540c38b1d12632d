package dev.bellows.optimizer.stats

import org.apache.spark.SparkConf
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.bellows.QueryAccess
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.conf.Settings
import dev.bellows.memory.ExecutorSize

/**
 * Estimates how many tasks of a stage will run at once. Spark's default parallelism counts only the
 * executors that have registered, and those are few when an application plans its first queries.
 */
private[bellows] object ExpectedCores {
  def apply(conf: SQLConf): Int = Settings.ExpectedCores.count(conf).getOrElse {
    val context = SparkSession.active.sparkContext
    context.defaultParallelism.max(requested(QueryAccess.liveConf(context), conf))
  }

  /** The task slots that the application has asked for, or may ask for. */
  private[stats] def requested(settings: SparkConf, conf: SQLConf): Int =
    if (ExecutorSize.isLocal(settings)) 0
    else {
      val slots = ExecutorSize.taskSlots(settings).toLong
      val fixed = slots * settings.getInt("spark.executor.instances", 0)
      val mostExecutors =
        if (!settings.getBoolean("spark.dynamicAllocation.enabled", false)) 0
        else settings.getInt("spark.dynamicAllocation.maxExecutors", Int.MaxValue)
      // Dynamic allocation asks for no more slots than there are tasks.
      val dynamic = (slots * mostExecutors).min(conf.numShufflePartitions.toLong)
      fixed.max(dynamic).min(Int.MaxValue.toLong).toInt
    }
}

package dev.bellows.memory

import org.apache.spark.SparkConf
import org.slf4j.LoggerFactory

import dev.bellows.Settings

/** Moves part of each executor's heap into Spark's off-heap pool, and leaves its container the same size. */
private[bellows] object OffHeapShare {
  private val (key, sizeKey) = (Settings.OffHeapShare.key, "spark.memory.offHeap.size")

  /** Spark refuses a heap of less than 450 MiB, and some collectors report less than they are given. */
  private val LeastHeap = 512L << 20

  /** For the driver's own settings, before Spark has made its resource profiles from them. */
  def applyTo(conf: SparkConf): Unit = {
    val text = conf.get(key, Settings.OffHeapShare.default).trim
    val share = scala.util
      .Try(text.toDouble)
      .toOption
      .filter(share => share >= 0 && share < 1)
      .getOrElse(
        throw new IllegalArgumentException(s"$key must be at least 0 and less than 1, not '$text'"))
    if (share > 0 && Container.isLocal(conf)) {
      LoggerFactory
        .getLogger(getClass)
        .warn(s"$key has no effect in local mode, whose JVM has started.")
    } else if (share > 0) {
      val heap = Container.executorHeap(conf)
      val moved = (share * heap).toLong >> 20 << 20
      if (heap - moved < LeastHeap) {
        throw new IllegalArgumentException(
          s"$key=$text would leave ${heap - moved >> 20} MiB of heap, and an executor needs ${LeastHeap >> 20}")
      }
      val before =
        if (conf.getBoolean("spark.memory.offHeap.enabled", false))
          conf.getSizeAsBytes(sizeKey, "0")
        else 0L
      Container
        .overhead(conf)
        .foreach(bytes => conf.set("spark.executor.memoryOverhead", s"${bytes >> 20}m"))
      conf.set("spark.executor.memory", s"${heap - moved >> 20}m")
      conf.set("spark.memory.offHeap.enabled", "true").set(sizeKey, s"${before + moved}b")
    }
  }
}

package dev.bellows.memory

import org.apache.spark.SparkConf
import org.apache.spark.network.util.{ByteUnit, JavaUtils}

/** Derives an executor's memory sizes, in bytes, and its task slots from the Spark settings. */
private[bellows] object ExecutorSize {

  /**
   * The memory that one task uses without reserving it, for batches in flight and working memory.
   * This is also the smallest budget that is of any use to a task.
   */
  val SlotBytes: Long = 32L << 20

  /**
   * The native library's fixed cost: its code and tables, compiled loops and allocator overhead.
   */
  private val LibraryBytes = 64L << 20

  def isLocal(conf: SparkConf): Boolean = conf.get("spark.master", "").matches("local(\\[.*)?")

  /** Returns, in bytes, a size setting whose default unit is MiB. */
  def sizeSetting(conf: SparkConf, key: String, defaultMiB: Long): Long =
    conf.getOption(key).fold(defaultMiB)(JavaUtils.byteStringAs(_, ByteUnit.MiB)) << 20

  def heap(conf: SparkConf): Long =
    if (isLocal(conf)) GarbageCollector.maxHeap
    else sizeSetting(conf, "spark.executor.memory", 1024)

  def offHeap(conf: SparkConf): Long =
    if (conf.getBoolean("spark.memory.offHeap.enabled", false))
      conf.getSizeAsBytes("spark.memory.offHeap.size", "0")
    else 0L

  def python(conf: SparkConf): Long = sizeSetting(conf, "spark.executor.pyspark.memory", 0)

  /**
   * How many tasks an executor runs at once. Since Spark 4.3, `spark.task.cpus` can be a fraction.
   */
  def taskSlots(conf: SparkConf): Int = {
    val master = conf.get("spark.master", "")
    val threads = "local\\[\\s*(\\d+)".r.findPrefixMatchOf(master).map(_.group(1).toInt)
    val usesAllCores = master != "yarn" && master != "local" && !master.startsWith("k8s:")
    val defaultCores = if (usesAllCores) Runtime.getRuntime.availableProcessors else 1
    val cores = threads.getOrElse(conf.getInt("spark.executor.cores", defaultCores))
    (BigDecimal(cores) / BigDecimal(conf.get("spark.task.cpus", "1").trim)).toInt.max(1)
  }

  /** The memory that the native library uses without reserving it while tasks run. */
  def unreservedBytes(conf: SparkConf): Long =
    LibraryBytes + (taskSlots(conf) * SlotBytes).min(maxUnreservedSlotBytes(conf))

  /**
   * Whether the allocator may keep freed memory for reuse. True if the unreserved memory of all the
   * task slots fits within `maxUnreservedSlotBytes`.
   */
  def canKeepFreedMemory(conf: SparkConf): Boolean =
    taskSlots(conf) * SlotBytes <= maxUnreservedSlotBytes(conf)

  private def maxUnreservedSlotBytes(conf: SparkConf): Long = heap(conf) / 8

  /**
   * The minimum that the native library needs: its unreserved memory and a small budget per slot.
   */
  def minNativeBytes(conf: SparkConf): Long = unreservedBytes(conf) + taskSlots(conf) * SlotBytes

  /** Roughly how much memory the native library can reserve on one executor. */
  def budget(conf: SparkConf): Long = if (offHeap(conf) > 0) offHeap(conf) else heap(conf) / 2
}

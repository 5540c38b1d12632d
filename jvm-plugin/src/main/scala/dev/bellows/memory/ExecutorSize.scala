package dev.bellows.memory

import org.apache.spark.SparkConf
import org.apache.spark.network.util.{ByteUnit, JavaUtils}

/** An executor's memory and task slots, as an application's settings give them. */
private[bellows] object ExecutorSize {

  /** What a task holds unreserved, in batches and working memory. Also the least budget of use to one. */
  val SlotBytes: Long = 32L << 20

  /** The library's code and tables, compiled loops, and what its allocator keeps for itself. */
  private val LibraryBytes = 64L << 20

  def isLocal(conf: SparkConf): Boolean = conf.get("spark.master", "").matches("local(\\[.*)?")

  /** The value, in bytes, of a setting whose bare numbers are MiB. */
  def mebibytes(conf: SparkConf, key: String, default: Long): Long =
    conf.getOption(key).fold(default)(JavaUtils.byteStringAs(_, ByteUnit.MiB)) << 20

  def heap(conf: SparkConf): Long =
    if (isLocal(conf)) GarbageCollector.maxHeap else mebibytes(conf, "spark.executor.memory", 1024)

  def offHeap(conf: SparkConf): Long =
    if (conf.getBoolean("spark.memory.offHeap.enabled", false))
      conf.getSizeAsBytes("spark.memory.offHeap.size", "0")
    else 0L

  def python(conf: SparkConf): Long = mebibytes(conf, "spark.executor.pyspark.memory", 0)

  /** From Spark 4.3 a task can ask for a fraction of a core. */
  def slots(conf: SparkConf): Int = {
    val master = conf.get("spark.master", "")
    val threads = "local\\[\\s*(\\d+)".r.findPrefixMatchOf(master).map(_.group(1).toInt)
    val takesMachine = master != "yarn" && master != "local" && !master.startsWith("k8s:")
    val default = if (takesMachine) Runtime.getRuntime.availableProcessors else 1
    val cores = threads.getOrElse(conf.getInt("spark.executor.cores", default))
    (BigDecimal(cores) / BigDecimal(conf.get("spark.task.cpus", "1").trim)).toInt.max(1)
  }

  /** What the library holds while tasks run, without reserving it. */
  def unreserved(conf: SparkConf): Long =
    LibraryBytes + (slots(conf) * SlotBytes).min(maxSlotAllowance(conf))

  /** Whether the slots' allowance has room for memory that the allocator keeps after it is freed. */
  def canKeepFreedMemory(conf: SparkConf): Boolean =
    slots(conf) * SlotBytes <= maxSlotAllowance(conf)

  private def maxSlotAllowance(conf: SparkConf): Long = heap(conf) / 8

  /** The least that the library can work in: what it does not reserve, and a small budget for each slot. */
  def leastNativeBytes(conf: SparkConf): Long = unreserved(conf) + slots(conf) * SlotBytes

  /** About what the library can reserve on an executor. */
  def budget(conf: SparkConf): Long = if (offHeap(conf) > 0) offHeap(conf) else heap(conf) / 2
}

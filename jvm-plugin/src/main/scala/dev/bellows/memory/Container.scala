package dev.bellows.memory

import java.io.IOException
import java.lang.management.{BufferPoolMXBean, ManagementFactory}
import java.nio.file.{Files, Paths}

import com.sun.management.OperatingSystemMXBean
import org.apache.spark.SparkConf
import org.apache.spark.sql.bellows.Shim

import dev.bellows.Settings

/** An executor's container, which is killed if its processes use more than `beyondHeap` beside the heap. */
private[bellows] final case class Container(heap: Long, beyondHeap: Long, slots: Int) {
  import Container._

  /**
   * The library's budget, given what the JVM and its Python workers use. It is no larger than the
   * heap, as a much larger container is likely to hold other programs too.
   */
  def budget(inUse: Long): Long =
    (beyondHeap - heap / CollectorShare - inUse - slots * SlotBytes).min(heap).max(0L)

  /** What the library may still take, by what the processes have resident now. It may be negative. */
  def headroom: Long =
    heap + beyondHeap - bytesOf("/proc/self/status", "VmRSS") - ofWorkers() - slots * SlotBytes

  /** Why native tasks would not be safe here, if they would not. */
  def shortage: Option[String] = Shim.when(budget(WarmJvmBytes) < slots * SlotBytes) {
    val needed = heap / CollectorShare + WarmJvmBytes + 2 * slots * SlotBytes
    s"Bellows needs ${needed >> 20} MiB beside the heap, and an executor's container has " +
      s"${beyondHeap >> 20} MiB. To give it more, set ${Settings.OffHeapShare.key}, raise " +
      "spark.executor.memoryOverhead or the container's limit, or turn on spark.memory.offHeap"
  }
}

private[bellows] object Container {

  /** What a JVM that has run many queries holds outside its heap, apart from its collector's tables. */
  private val WarmJvmBytes = 576L << 20

  /** Of that, what no bean reports: stacks, symbols, the compilers' arenas and allocators' slack. */
  private val UnreportedBytes = 320L << 20

  /** The heap is about this many times the size of the collector's tables. */
  private val CollectorShare = 20

  /** What a task holds unreserved, in batches and working memory. Also the least budget of use to one. */
  private val SlotBytes = 32L << 20

  def isLocal(conf: SparkConf): Boolean = conf.get("spark.master", "").matches("local(\\[.*)?")

  private def isOffHeap(conf: SparkConf) = conf.getBoolean("spark.memory.offHeap.enabled", false)

  /** From Spark 4.3 a task can ask for a fraction of a core. */
  private def slots(conf: SparkConf, cores: Int) =
    (BigDecimal(cores) / BigDecimal(conf.get("spark.task.cpus", "1").trim)).toInt.max(1)

  def executorHeap(conf: SparkConf): Long = conf.getSizeAsMb("spark.executor.memory", "1g") << 20

  /** What YARN or Kubernetes adds to the heap. */
  def overhead(conf: SparkConf): Option[Long] = {
    val master = conf.get("spark.master", "")
    Shim.when(master == "yarn" || master.startsWith("k8s:")) {
      val ofKubernetes =
        conf.getOption("spark.kubernetes.memoryOverheadFactor").filter(_ => master != "yarn")
      val factor = conf
        .getOption("spark.executor.memoryOverheadFactor")
        .orElse(ofKubernetes)
        .fold(0.1)(_.toDouble)
      val least = conf.getSizeAsMb("spark.executor.minMemoryOverhead", "384m")
      val default = (factor * (executorHeap(conf) >> 20)).toLong.max(least)
      conf.getSizeAsMb("spark.executor.memoryOverhead", default.toString) << 20
    }
  }

  private def requested(conf: SparkConf) = overhead(conf).map(
    Container(executorHeap(conf), _, slots(conf, conf.getInt("spark.executor.cores", 1))))

  /** The JVM reports a control group's limit as the machine's memory. */
  private def limited(conf: SparkConf) = {
    val limit =
      Shim.totalMemory(ManagementFactory.getPlatformMXBean(classOf[OperatingSystemMXBean]))
    val (heap, cores) = (Runtime.getRuntime.maxMemory, Runtime.getRuntime.availableProcessors)
    val threads =
      "local\\[\\s*(\\d+)".r.findPrefixMatchOf(conf.get("spark.master", "")).map(_.group(1).toInt)
    Shim.when(limit < bytesOf("/proc/meminfo", "MemTotal")) {
      Container(
        heap,
        limit - heap,
        slots(conf, threads.getOrElse(conf.getInt("spark.executor.cores", cores))))
    }
  }

  /** The container that the driver knows its executors to have, unless off-heap memory is on. */
  def ofExecutors(conf: SparkConf): Option[Container] =
    if (isOffHeap(conf)) None else if (isLocal(conf)) limited(conf) else requested(conf)

  /** About what the library will have on an executor, as far as the driver can tell. */
  def executorBudget(conf: SparkConf): Long =
    if (isOffHeap(conf)) conf.getSizeAsBytes("spark.memory.offHeap.size", "0")
    else {
      val heap = if (isLocal(conf)) Runtime.getRuntime.maxMemory else executorHeap(conf)
      ofExecutors(conf).fold(heap / 2)(_.budget(WarmJvmBytes))
    }

  /** This process's container, unless off-heap memory is on. */
  def ofThisProcess(conf: SparkConf): Option[Container] =
    if (isOffHeap(conf)) None
    else (requested(conf) ++ limited(conf)).toSeq.sortBy(_.beyondHeap).headOption

  /** What the JVM holds outside its heap, or soon will, and what its Python workers hold. */
  def inUse(): Long = {
    val buffers = ManagementFactory.getPlatformMXBeans(classOf[BufferPoolMXBean]).stream
    val direct = buffers.filter(_.getName == "direct").mapToLong(_.getMemoryUsed).sum
    val own = ManagementFactory.getMemoryMXBean.getNonHeapMemoryUsage.getCommitted + direct
    (own + UnreportedBytes).max(WarmJvmBytes) + ofWorkers()
  }

  private def ofWorkers(): Long = ProcessHandle.current.descendants.mapToLong { worker =>
    try bytesOf(s"/proc/${worker.pid}/status", "RssAnon")
    catch { case _: IOException => 0L } // It has just ended.
  }.sum

  private def bytesOf(file: String, field: String): Long =
    s"$field:\\s*(\\d+) kB".r
      .findFirstMatchIn(Files.readString(Paths.get(file)))
      .fold(0L)(_.group(1).toLong << 10)
}

package dev.bellows.memory

import java.io.IOException
import java.lang.management.{BufferPoolMXBean, ManagementFactory}
import java.nio.file.{Files, Paths}

import com.sun.management.OperatingSystemMXBean
import org.apache.spark.SparkConf
import org.apache.spark.sql.bellows.Shim

/**
 * An executor's container, which is killed if its processes use more than its parts add up to.
 *
 * @param overhead
 *   what the JVM has beside its heap and Spark's off-heap pool
 * @param python
 *   what Python workers have to themselves. Past that they use the overhead.
 */
private[bellows] final case class Container(
    heap: Long,
    offHeap: Long,
    overhead: Long,
    python: Long) {
  import Container._

  /** The part of the overhead that a JVM without Python workers will never need. */
  def spareAtBest: Long = (overhead - heap / CollectorShare - WarmJvmBytes).max(0L)

  /** The same, by what the JVM and its workers use now. It reads `/proc`. */
  def spare(): Long =
    if (spareAtBest == 0) 0L
    else
      (spareAtBest - (outsideHeap() - WarmJvmBytes).max(0L) - workersInOverhead())
        .max(0L)

  /** What the processes could still take now, which counts heap that the JVM has yet to touch. */
  def headroom(): Long =
    heap + offHeap + overhead - bytesOf("/proc/self/status", "VmRSS") - workersInOverhead()

  private def workersInOverhead(): Long = (ofWorkers() - python).max(0L)
}

private[bellows] object Container {

  /** What a JVM that has run many queries holds outside its heap, apart from its collector's tables. */
  private val WarmJvmBytes = 576L << 20

  /** Of that, what no bean reports: stacks, symbols, the compilers' arenas and allocators' slack. */
  private val UnreportedBytes = 320L << 20

  /** The heap is about this many times the size of the collector's tables. */
  private val CollectorShare = 20

  /** The container that YARN or Kubernetes is asked for. */
  def requested(conf: SparkConf): Option[Container] = {
    val master = conf.get("spark.master", "")
    Shim.when(master == "yarn" || master.startsWith("k8s:")) {
      val heap = ExecutorSize.heap(conf)
      val ofKubernetes =
        conf.getOption("spark.kubernetes.memoryOverheadFactor").filter(_ => master != "yarn")
      val factor = conf
        .getOption("spark.executor.memoryOverheadFactor")
        .orElse(ofKubernetes)
        .fold(0.1)(_.toDouble)
      val least = Shim.leastOverheadMiB(conf)
      val default = (factor * (heap >> 20)).toLong.max(least)
      val overhead = ExecutorSize.mebibytes(conf, "spark.executor.memoryOverhead", default)
      Container(heap, ExecutorSize.offHeap(conf), overhead, ExecutorSize.python(conf))
    }
  }

  /** This process's container, if it is known to have one. */
  def ofThisProcess(conf: SparkConf): Option[Container] = {
    val heap = GarbageCollector.maxHeap
    // A stage's own resource profile can give an executor other sizes than the settings say.
    val asked = requested(conf).map(own =>
      if ((own.heap - heap).abs < heap / 32) own
      else own.copy(heap = heap, overhead = own.overhead.min(heap / 10)))
    (asked ++ limited(conf, heap)).toSeq.sortBy(_.overhead).headOption
  }

  /** The JVM reports a control group's limit as the machine's memory. */
  private def limited(conf: SparkConf, heap: Long) = {
    val limit =
      Shim.totalMemory(ManagementFactory.getPlatformMXBean(classOf[OperatingSystemMXBean]))
    val (offHeap, python) = (ExecutorSize.offHeap(conf), ExecutorSize.python(conf))
    Shim.when(limit < bytesOf("/proc/meminfo", "MemTotal")) {
      Container(heap, offHeap, limit - heap - offHeap - python, python)
    }
  }

  private def outsideHeap(): Long = {
    val buffers = ManagementFactory.getPlatformMXBeans(classOf[BufferPoolMXBean]).stream
    val direct = buffers.filter(_.getName == "direct").mapToLong(_.getMemoryUsed).sum
    ManagementFactory.getMemoryMXBean.getNonHeapMemoryUsage.getCommitted + direct + UnreportedBytes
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

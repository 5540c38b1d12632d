package dev.bellows.memory

import java.io.IOException
import java.lang.management.{BufferPoolMXBean, ManagementFactory}
import java.nio.file.{Files, Paths}

import com.sun.management.OperatingSystemMXBean
import org.apache.spark.SparkConf
import org.apache.spark.sql.bellows.Shim

/**
 * The memory limits of an executor's container, in bytes. The container is killed if its processes
 * together use more than the sum of the four parts.
 *
 * @param overhead
 *   the memory that the JVM may use outside its heap and Spark's off-heap pool
 * @param python
 *   the memory set aside for Python workers. Anything that they use beyond it comes out of the
 *   overhead.
 */
private[bellows] final case class Container(
    heap: Long,
    offHeap: Long,
    overhead: Long,
    python: Long) {
  import Container._

  /** The part of the overhead that the JVM will never need, assuming no Python workers. */
  def maxSpareOverhead: Long = (overhead - heap / HeapToGcOverheadRatio - WarmJvmBytes).max(0L)

  /** The spare overhead, given what the JVM and its Python workers use now. Reads `/proc`. */
  def spareOverhead(): Long =
    if (maxSpareOverhead == 0) 0L
    else
      (maxSpareOverhead - (nonHeapBytes() - WarmJvmBytes).max(0L) - pythonBytesInOverhead())
        .max(0L)

  /**
   * How much more memory the processes could use right now before they reach the container's limit.
   * This includes heap that the JVM has not touched yet.
   */
  def headroom(): Long =
    heap + offHeap + overhead - residentBytes() - pythonBytesInOverhead()

  private def residentBytes(): Long = readProcBytes("/proc/self/status", "VmRSS")

  private def pythonBytesInOverhead(): Long = (pythonWorkerBytes() - python).max(0L)
}

private[bellows] object Container {

  /**
   * The memory that a JVM uses outside its heap after many queries, not counting the garbage
   * collector's data structures.
   */
  private val WarmJvmBytes = 576L << 20

  /**
   * The part of `WarmJvmBytes` that no MXBean reports: thread stacks, symbols, the JIT compilers'
   * arenas and the allocators' unused memory.
   */
  private val UnreportedBytes = 320L << 20

  /** The heap is about this many times the size of the garbage collector's data structures. */
  private val HeapToGcOverheadRatio = 20

  /** The container that Spark requests from YARN or Kubernetes. `None` for any other master. */
  def requested(conf: SparkConf): Option[Container] = {
    val master = conf.get("spark.master", "")
    Shim.when(master == "yarn" || master.startsWith("k8s:")) {
      val heap = ExecutorSize.heap(conf)
      val kubernetesFactor =
        conf.getOption("spark.kubernetes.memoryOverheadFactor").filter(_ => master != "yarn")
      val factor = conf
        .getOption("spark.executor.memoryOverheadFactor")
        .orElse(kubernetesFactor)
        .fold(0.1)(_.toDouble)
      val minOverheadMiB = Shim.minMemoryOverheadMiB(conf)
      val defaultOverheadMiB = (factor * (heap >> 20)).toLong.max(minOverheadMiB)
      val overhead =
        ExecutorSize.sizeSetting(conf, "spark.executor.memoryOverhead", defaultOverheadMiB)
      Container(heap, ExecutorSize.offHeap(conf), overhead, ExecutorSize.python(conf))
    }
  }

  /**
   * This process's container, if a limit on it is known. If both the settings and a cgroup give a
   * limit, the limit that leaves less overhead applies.
   */
  def forThisProcess(conf: SparkConf): Option[Container] = {
    val heap = GarbageCollector.maxHeap
    // With a stage-level resource profile, an executor's sizes can differ from the settings. If the
    // actual heap differs by 1/32 or more, assume an overhead of at most a tenth of that heap.
    val fromSettings = requested(conf).map(container =>
      if ((container.heap - heap).abs < heap / 32) container
      else container.copy(heap = heap, overhead = container.overhead.min(heap / 10)))
    (fromSettings ++ fromCgroupLimit(conf, heap)).toSeq.sortBy(_.overhead).headOption
  }

  /**
   * The container that a cgroup memory limit implies. The JVM reports such a limit as the machine's
   * total memory, so a limit is set if that total is below the total in `/proc/meminfo`.
   */
  private def fromCgroupLimit(conf: SparkConf, heap: Long) = {
    val limit =
      Shim.totalMemory(ManagementFactory.getPlatformMXBean(classOf[OperatingSystemMXBean]))
    val (offHeap, python) = (ExecutorSize.offHeap(conf), ExecutorSize.python(conf))
    Shim.when(limit < readProcBytes("/proc/meminfo", "MemTotal")) {
      Container(heap, offHeap, limit - heap - offHeap - python, python)
    }
  }

  private def nonHeapBytes(): Long = {
    val buffers = ManagementFactory.getPlatformMXBeans(classOf[BufferPoolMXBean]).stream
    val direct = buffers.filter(_.getName == "direct").mapToLong(_.getMemoryUsed).sum
    ManagementFactory.getMemoryMXBean.getNonHeapMemoryUsage.getCommitted + direct + UnreportedBytes
  }

  private def pythonWorkerBytes(): Long = ProcessHandle.current.descendants.mapToLong { worker =>
    try readProcBytes(s"/proc/${worker.pid}/status", "RssAnon")
    catch { case _: IOException => 0L } // The worker has just exited.
  }.sum

  /** Reads a line such as `VmRSS: 123 kB` from a file in `/proc`, and returns the size in bytes. */
  private def readProcBytes(file: String, field: String): Long =
    s"$field:\\s*(\\d+) kB".r
      .findFirstMatchIn(Files.readString(Paths.get(file)))
      .fold(0L)(_.group(1).toLong << 10)
}

package dev.bellows.memory

import scala.util.matching.Regex

import org.apache.spark.{SparkConf, SparkContext}
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.sql.bellows.{QueryAccess, Shim}
import org.slf4j.LoggerFactory

/**
 * Runs on the driver before any executor starts, and changes the settings that would leave
 * executors without native memory. See "Memory" in `docs/operations.md`.
 */
private[bellows] object ExecutorSetup {
  private val JavaOptions = "spark.executor.extraJavaOptions"
  private val OptionVariables = Seq("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")

  /** The memory that Spark subtracts from the heap before it applies `spark.memory.fraction`. */
  private val ReservedHeapBytes = 300L << 20

  /**
   * The heap is never shrunk below this. Spark rejects a heap under 450 MiB, and some garbage
   * collectors report a smaller heap than they were given.
   */
  private val MinHeapBytes = 512L << 20

  /** Matches the JVM options that set the size of some part of the heap. */
  private val HeapSizeOption: Regex =
    "(-Xm[sn]|-XX:(?:InitialHeap|MinHeap|SoftMaxHeap|New|MaxNew|Old)Size=)(\\d+[kKmMgGtT]?)\\b".r

  /** Adjusts the settings. Returns a reason if the application must fall back to plain Spark. */
  def apply(context: SparkContext): Option[String] = {
    val conf = QueryAccess.liveConf(context)
    val heap = ExecutorSize.heap(conf)
    val shortage = configure(conf)
    if (ExecutorSize.heap(conf) != heap) Shim.refreshDefaultProfile(context)
    shortage
  }

  /** Does the work of [[apply]] on the settings alone, and returns the same fallback reason. */
  def configure(conf: SparkConf): Option[String] =
    if (ExecutorSize.isLocal(conf)) {
      Container
        .forThisProcess(conf)
        .filter(_ => GarbageCollector.ballastRegionBytes.isEmpty)
        .flatMap(MemoryShortage.detect(_, conf))
    } else if (ExecutorSize.offHeap(conf) > 0) None
    else if (GarbageCollector.rulesOutLending(s"$inheritedOptions ${javaOptions(conf)}")) {
      Container
        .requested(conf)
        .filterNot(moveOffHeap(_, conf))
        .flatMap(MemoryShortage.detect(_, conf))
    } else {
      preferG1(conf)
      None
    }

  private def javaOptions(conf: SparkConf): String = {
    val keys = OptionVariables.map("spark.executorEnv." + _) ++ Seq(
      "spark.executor.defaultJavaOptions",
      JavaOptions)
    keys.flatMap(conf.getOption).mkString(" ")
  }

  /**
   * The driver's JVM option variables. Executors often run the same image, and so have them too.
   */
  private def inheritedOptions: String = OptionVariables.flatMap(sys.env.get).mkString(" ")

  /**
   * Makes executors default to G1. On one core, or with under 2 GiB, the JVM would pick the Serial
   * collector. Unlike `-XX:+UseG1GC`, this flag does not conflict with a collector that is chosen
   * somewhere the driver cannot see. The flag is not added on a Java version newer than Spark
   * supports, where an unknown option could stop the executor from starting.
   */
  private def preferG1(conf: SparkConf): Unit = if (Runtime.version.feature <= 25) {
    conf.set(
      JavaOptions,
      s"-XX:+AlwaysActAsServerClassMachine ${conf.get(JavaOptions, "")}".trim): Unit
  }

  /**
   * Moves half of Spark's managed memory off-heap, and returns whether it did. Nothing moves if the
   * overhead already has that much to spare, or if the heap is too small. The container keeps its
   * total size, and user code keeps its share of the heap.
   */
  private def moveOffHeap(container: Container, conf: SparkConf): Boolean = {
    val managed =
      (container.heap - ReservedHeapBytes) * conf.getDouble("spark.memory.fraction", 0.6)
    // `>> 20 << 20` rounds down to a whole MiB.
    val moved = (managed / 2).toLong >> 20 << 20
    val newHeap = container.heap - moved
    // Memory that the native library uses without reserving it goes to the overhead, not the pool.
    val unreserved = ExecutorSize.unreservedBytes(conf).min(moved / 2) >> 20 << 20
    val shouldMove =
      container.maxSpareOverhead < moved && newHeap >= MinHeapBytes && moved >= 2 * ExecutorSize.SlotBytes
    if (shouldMove) {
      conf.set("spark.executor.memory", s"${newHeap >> 20}m")
      conf.set("spark.executor.memoryOverhead", s"${container.overhead + unreserved >> 20}m")
      conf.set("spark.memory.offHeap.enabled", "true")
      conf.set("spark.memory.offHeap.size", s"${moved - unreserved >> 20}m")
      // The on-heap pool shrinks by all that moved, so user code keeps the same number of bytes.
      conf.set(
        "spark.memory.fraction",
        ((managed - moved) / (newHeap - ReservedHeapBytes)).toString)
      // Since Spark 4 this setting defaults to `spark.memory.offHeap.enabled`, but no memory pool
      // accounts for off-heap column vectors.
      conf.setIfMissing("spark.sql.columnVector.offheap.enabled", "false")
      scaleHeapOptions(conf, newHeap, container.heap)
      LoggerFactory
        .getLogger("dev.bellows.memory.ExecutorSetup")
        .info(
          s"The executors' heap cannot lend memory, so ${moved >> 20} MiB of it moves off-heap.")
    }
    shouldMove
  }

  /**
   * Scales `-Xms` and similar options with the heap, because a JVM does not start if `-Xms` exceeds
   * its heap. The scaled options are appended, since the JVM uses the last of any duplicates.
   */
  private def scaleHeapOptions(conf: SparkConf, newHeap: Long, oldHeap: Long): Unit = {
    val scaled = HeapSizeOption.findAllMatchIn(javaOptions(conf)).map { option =>
      val (name, size) = (option.group(1), option.group(2))
      val bytes = JavaUtils.byteStringAsBytes(size)
      s"$name${((bytes >> 20) * (newHeap >> 20) / (oldHeap >> 20)).max(1L)}m"
    }
    conf.set(JavaOptions, (conf.getOption(JavaOptions) ++ scaled).mkString(" ")): Unit
  }
}

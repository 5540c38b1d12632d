package dev.bellows.memory

import scala.util.matching.Regex

import org.apache.spark.{SparkConf, SparkContext}
import org.apache.spark.network.util.JavaUtils
import org.apache.spark.sql.bellows.{QueryAccess, Shim}
import org.slf4j.LoggerFactory

/** Changes, before any executor starts, the settings that would leave it without native memory. */
private[bellows] object ExecutorSetup {
  private val JavaOptions = "spark.executor.extraJavaOptions"
  private val OptionVariables = Seq("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")

  /** What Spark leaves out of the heap before it applies `spark.memory.fraction`. */
  private val ReservedHeap = 300L << 20

  /** Spark refuses a heap of less than 450 MiB, and some collectors report less than they are given. */
  private val LeastHeap = 512L << 20

  /** The options that size a part of the heap. */
  private val HeapSizes: Regex =
    "(-Xm[sn]|-XX:(?:InitialHeap|MinHeap|SoftMaxHeap|New|MaxNew|Old)Size=)(\\d+[kKmMgGtT]?)\\b".r

  /** Gives the reason why the application must stay on Spark, if there is one. */
  def apply(context: SparkContext): Option[String] = {
    val conf = QueryAccess.liveConf(context)
    val heap = ExecutorSize.heap(conf)
    val shortage = configure(conf)
    if (ExecutorSize.heap(conf) != heap) Shim.refreshDefaultProfile(context)
    shortage
  }

  def configure(conf: SparkConf): Option[String] =
    if (ExecutorSize.isLocal(conf)) {
      Container
        .ofThisProcess(conf)
        .filter(_ => GarbageCollector.lendingRegion.isEmpty)
        .flatMap(MemoryShortage.of(_, conf))
    } else if (ExecutorSize.offHeap(conf) > 0) None
    else if (GarbageCollector.rulesOutLending(s"$inheritedOptions ${javaOptions(conf)}")) {
      Container.requested(conf).filterNot(moveOffHeap(_, conf)).flatMap(MemoryShortage.of(_, conf))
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

  /** Executors often share the driver's image, and so its environment. */
  private def inheritedOptions: String = OptionVariables.flatMap(sys.env.get).mkString(" ")

  /**
   * On one core, or in under 2 GiB, the JVM picks Serial. This has it pick G1, and unlike `-XX:+UseG1GC`
   * it yields to a collector that is named where the driver cannot see. The flag is not added on a
   * Java newer than Spark supports, where an unknown option could stop the executor from starting.
   */
  private def preferG1(conf: SparkConf): Unit = if (Runtime.version.feature <= 25) {
    conf.set(
      JavaOptions,
      s"-XX:+AlwaysActAsServerClassMachine ${conf.get(JavaOptions, "")}".trim): Unit
  }

  /**
   * Moves half of Spark's managed memory off-heap, unless the overhead has as much to spare or the heap
   * is too small. The container keeps its size, and user code its part of the heap.
   */
  private def moveOffHeap(container: Container, conf: SparkConf): Boolean = {
    val managed = (container.heap - ReservedHeap) * conf.getDouble("spark.memory.fraction", 0.6)
    val moved = (managed / 2).toLong >> 20 << 20
    val (heap, unreserved) =
      (container.heap - moved, ExecutorSize.unreserved(conf).min(moved / 2) >> 20 << 20)
    val moves =
      container.spareAtBest < moved && heap >= LeastHeap && moved >= 2 * ExecutorSize.SlotBytes
    if (moves) {
      conf.set("spark.executor.memory", s"${heap >> 20}m")
      conf.set("spark.executor.memoryOverhead", s"${container.overhead + unreserved >> 20}m")
      conf.set("spark.memory.offHeap.enabled", "true")
      conf.set("spark.memory.offHeap.size", s"${moved - unreserved >> 20}m")
      conf.set("spark.memory.fraction", ((managed - moved) / (heap - ReservedHeap)).toString)
      // From Spark 4 this follows the off-heap setting, and no pool counts those vectors.
      conf.setIfMissing("spark.sql.columnVector.offheap.enabled", "false")
      scaleHeapOptions(conf, heap, container.heap)
      LoggerFactory
        .getLogger("dev.bellows.memory.ExecutorSetup")
        .info(
          s"The executors' heap cannot lend memory, so ${moved >> 20} MiB of it moves off-heap.")
    }
    moves
  }

  /** A JVM does not start if `-Xms` exceeds its heap. Of two such options the later one counts. */
  private def scaleHeapOptions(conf: SparkConf, heap: Long, before: Long): Unit = {
    val scaled = HeapSizes.findAllMatchIn(javaOptions(conf)).map { option =>
      val bytes = JavaUtils.byteStringAsBytes(option.group(2))
      s"${option.group(1)}${((bytes >> 20) * (heap >> 20) / (before >> 20)).max(1L)}m"
    }
    conf.set(JavaOptions, (conf.getOption(JavaOptions) ++ scaled).mkString(" ")): Unit
  }
}

package dev.bellows.memory

import java.lang.management.ManagementFactory

import scala.util.Try

import com.sun.management.HotSpotDiagnosticMXBean

/** Inspects JVM options to find the heap's size, and whether the heap can lend memory. */
private[bellows] object GarbageCollector {

  /** The value of a HotSpot VM option. `None` on any other JVM. */
  private def vmOption(name: String): Option[String] = Try(
    ManagementFactory
      .getPlatformMXBean(classOf[HotSpotDiagnosticMXBean])
      .getVMOption(name)
      .getValue).toOption

  private def isOn(name: String) = vmOption(name).contains("true")

  /**
   * The full heap size. `Runtime.maxMemory` omits a survivor space, which still takes up memory.
   */
  lazy val maxHeap: Long = vmOption("MaxHeapSize").fold(Runtime.getRuntime.maxMemory)(_.toLong)

  /**
   * The size of a G1 heap region, or `None` if this heap cannot lend memory through [[Ballast]].
   *
   * Only G1 is suitable, because it does not move an array that fills whole regions. Serial and
   * Parallel copy the array, which makes its pages resident again. ZGC and Shenandoah clear soft
   * references whenever an allocation stalls. Explicit huge pages also rule out lending, because
   * they are never returned to the operating system.
   */
  lazy val ballastRegionBytes: Option[Long] = {
    val hasExplicitHugePages = isOn("UseLargePages") && !isOn("UseTransparentHugePages")
    vmOption("G1HeapRegionSize").filter(_ => isOn("UseG1GC") && !hasExplicitHugePages).map(_.toLong)
  }

  /** Whether a JVM started with these options could not lend memory, even on a large machine. */
  def rulesOutLending(options: String): Boolean = {
    def isSet(name: String) =
      s"-XX:([+-])$name\\b".r.findAllMatchIn(options).toSeq.lastOption.map(_.group(1) == "+")
    val otherCollectors = Seq("Serial", "Parallel", "Z", "Shenandoah", "Epsilon", "ConcMarkSweep")
    val namesAnotherCollector =
      otherCollectors.exists(name => isSet(s"Use${name}GC").contains(true))
    val hasExplicitHugePages =
      isSet("UseLargePages").contains(true) && !isSet("UseTransparentHugePages").contains(true)
    // Under `-Xcheck:jni` native code sees only a copy of an array, so it cannot release the pages.
    namesAnotherCollector || isSet("UseG1GC").contains(false) || hasExplicitHugePages ||
    options.contains("-Xcheck:jni")
  }
}

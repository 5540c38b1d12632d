package dev.bellows.memory

import java.lang.management.ManagementFactory

import scala.util.Try

import com.sun.management.HotSpotDiagnosticMXBean

/** What this JVM's garbage collector allows. */
private[bellows] object GarbageCollector {

  /** Empty on a JVM other than HotSpot. */
  private def option(name: String): Option[String] = Try(
    ManagementFactory
      .getPlatformMXBean(classOf[HotSpotDiagnosticMXBean])
      .getVMOption(name)
      .getValue).toOption

  private def isOn(name: String) = option(name).contains("true")

  /** `Runtime.maxMemory` leaves out a survivor space, which is resident all the same. */
  lazy val maxHeap: Long = option("MaxHeapSize").fold(Runtime.getRuntime.maxMemory)(_.toLong)

  /**
   * The size of a heap region, if the heap can lend memory. G1 leaves an array of whole regions where it
   * is. Serial and Parallel copy it, which makes its pages resident again, and ZGC and Shenandoah clear
   * soft references whenever an allocation has to wait. Explicit huge pages never return to the system.
   */
  lazy val lendingRegion: Option[Long] = {
    val hasExplicitHugePages = isOn("UseLargePages") && !isOn("UseTransparentHugePages")
    option("G1HeapRegionSize").filter(_ => isOn("UseG1GC") && !hasExplicitHugePages).map(_.toLong)
  }

  /** Whether a JVM that starts with these options will be unable to lend, even on a large machine. */
  def rulesOutLending(options: String): Boolean = {
    def isSet(name: String) =
      s"-XX:([+-])$name\\b".r.findAllMatchIn(options).toSeq.lastOption.map(_.group(1) == "+")
    val others = Seq("Serial", "Parallel", "Z", "Shenandoah", "Epsilon", "ConcMarkSweep")
    val namesAnotherCollector = others.exists(name => isSet(s"Use${name}GC").contains(true))
    val hasExplicitHugePages =
      isSet("UseLargePages").contains(true) && !isSet("UseTransparentHugePages").contains(true)
    namesAnotherCollector || isSet("UseG1GC").contains(false) || hasExplicitHugePages ||
    options.contains("-Xcheck:jni")
  }
}

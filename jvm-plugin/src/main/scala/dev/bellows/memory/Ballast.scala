package dev.bellows.memory

import java.lang.management.ManagementFactory
import java.lang.ref.{SoftReference, WeakReference}
import java.util.concurrent.{ConcurrentLinkedDeque, ConcurrentLinkedQueue}
import java.util.concurrent.atomic.AtomicLong

import scala.annotation.tailrec

import dev.bellows.jni.NativeLibrary

/**
 * Arrays that fill a part of the heap and whose pages have been given back to the system. The library
 * can use as much memory as they released, and the process is no larger than its heap alone would make it.
 *
 * The arrays are softly reachable, so the JVM takes them back before it would throw an
 * `OutOfMemoryError`. The only collection in which G1 moves large arrays clears them first.
 */
private[memory] final class Ballast(regionBytes: Long) {
  import Ballast._

  private[this] val arrayBytes = {
    val wanted = (GarbageCollector.maxHeap / 64).max(LeastArrayBytes).min(MostArrayBytes)
    (wanted + regionBytes - 1) / regionBytes * regionBytes
  }
  private[this] val held = new ConcurrentLinkedDeque[Held]
  private[this] val released = new AtomicLong

  /** Arrays that were repaid. Until the collector takes them, borrowing them again costs nothing. */
  private[this] val repaid = new ConcurrentLinkedQueue[(WeakReference[Array[Long]], Long)]

  /** Whether giving an array's pages back has been found to free nothing. */
  @volatile var isFutile: Boolean = false

  /** The bytes that the library may use. */
  def lent: Long = released.get

  /** Adds an array, unless the heap has no room for it. */
  def grow(): Boolean = reused().orElse(allocated()).exists { case (array, bytes) =>
    held.push(new Held(array, bytes))
    released.addAndGet(bytes)
    true
  }

  /** Repays arrays for as long as `needed`, which other threads may raise, stays covered. */
  @tailrec def shrinkTo(needed: () => Long): Unit = Option(held.poll()) match {
    // A task raises the demand and then reads the loan. Here the order is the reverse, so either the
    // task sees the smaller loan and borrows, or this sees the larger demand and keeps the array.
    case Some(last) if released.addAndGet(-last.bytes) >= needed() =>
      Option(last.get).foreach(array => repaid.add((new WeakReference(array), last.bytes)))
      last.clear()
      shrinkTo(needed)
    case last =>
      last.foreach { own =>
        released.addAndGet(own.bytes)
        held.push(own)
      }
  }

  /** Whether the loan would still cover `needed` with one array less. */
  def exceeds(needed: Long): Boolean = Option(held.peek).exists(lent - _.bytes >= needed)

  /**
   * Forgets the arrays that the JVM has taken back, and says if there were any. Reading the others marks
   * them as recently used, so that the JVM clears them only when it needs the space.
   */
  def sweep(): Boolean = held.removeIf { own =>
    val isCleared = own.get == null
    if (isCleared) released.addAndGet(-own.bytes)
    isCleared
  }

  @tailrec private def reused(): Option[(Array[Long], Long)] = Option(repaid.poll()) match {
    case None => None
    case Some((reference, bytes)) =>
      val array = reference.get
      if (array == null) reused() else Some((array, bytes))
  }

  /** Spark's executors kill themselves on any `OutOfMemoryError`, so none may be risked. */
  private def allocated(): Option[(Array[Long], Long)] =
    if (isFutile || OldGeneration.getUsage.getUsed + arrayBytes > GarbageCollector.maxHeap * MostOldShare)
      None
    else {
      val array = new Array[Long](((arrayBytes - HeaderBytes) / 8).toInt)
      val bytes = NativeLibrary.releasePages(array)
      isFutile = bytes == 0
      Some((array, bytes)).filterNot(_ => isFutile)
    }
}

private object Ballast {

  /** An array keeps up to two huge pages, at its ends, and needs free regions next to each other. */
  private val LeastArrayBytes = 16L << 20
  private val MostArrayBytes = 64L << 20

  /** More than any array's header, so that it never needs one more region. */
  private val HeaderBytes = 64

  /** G1 keeps a tenth of the heap in reserve, and needs a young generation. */
  private val MostOldShare = 0.85

  private lazy val OldGeneration =
    ManagementFactory.getMemoryPoolMXBeans.stream.filter(_.getName == "G1 Old Gen").findAny.get

  private final class Held(array: Array[Long], val bytes: Long) extends SoftReference(array)
}

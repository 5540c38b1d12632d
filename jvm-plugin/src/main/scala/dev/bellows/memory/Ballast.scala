package dev.bellows.memory

import java.lang.management.ManagementFactory
import java.lang.ref.{SoftReference, WeakReference}
import java.util.concurrent.{ConcurrentLinkedDeque, ConcurrentLinkedQueue}
import java.util.concurrent.atomic.AtomicLong

import scala.annotation.tailrec

import dev.bellows.jni.NativeLibrary

/**
 * Lends heap memory to the native library. Ballast consists of arrays that occupy part of the Java
 * heap, and whose pages have been returned to the operating system. The native library can use as
 * much memory as those pages freed, and the process still grows no larger than its heap alone could
 * make it. See "Loans from the heap" in `docs/operations.md`.
 *
 * The arrays are softly reachable, so the JVM reclaims them before it would throw an
 * `OutOfMemoryError`. Moving an array would make its pages resident again, but the only kind of
 * collection in which G1 moves large arrays clears soft references first.
 *
 * @param regionBytes
 *   the size of a G1 heap region. Each array fills a whole number of regions.
 */
private[memory] final class Ballast(regionBytes: Long) {
  import Ballast._

  private[this] val arrayBytes = {
    val wanted = (GarbageCollector.maxHeap / 64).max(MinArrayBytes).min(MaxArrayBytes)
    // Round up to a whole number of regions.
    (wanted + regionBytes - 1) / regionBytes * regionBytes
  }
  private[this] val lentArrays = new ConcurrentLinkedDeque[LentArray]
  private[this] val releasedBytes = new AtomicLong

  /**
   * Arrays whose loan was repaid, with the bytes that each freed. Until the garbage collector
   * reclaims them, they can be borrowed again at no cost.
   */
  private[this] val repaidArrays = new ConcurrentLinkedQueue[(WeakReference[Array[Long]], Long)]

  /** Set once releasing an array's pages has freed no memory. No more arrays are then allocated. */
  @volatile var releaseFreesNothing: Boolean = false

  /** The current size of the loan: how many bytes the native library may use. */
  def lentBytes: Long = releasedBytes.get

  /** Grows the loan by one array. Returns false if no array can be added. */
  def grow(): Boolean = reuseRepaidArray().orElse(allocateArray()).exists { case (array, bytes) =>
    lentArrays.push(new LentArray(array, bytes))
    releasedBytes.addAndGet(bytes)
    true
  }

  /**
   * Repays arrays while the rest of the loan still covers `needed`. Other threads may increase
   * `needed` during the call.
   */
  @tailrec def shrinkTo(needed: () => Long): Unit = Option(lentArrays.poll()) match {
    // A task increases the demand and then reads the loan. This thread does the reverse: it reduces
    // the loan and then reads the demand. So either the task sees the smaller loan and borrows
    // more, or this thread sees the larger demand and keeps the array.
    case Some(newest) if releasedBytes.addAndGet(-newest.bytes) >= needed() =>
      Option(newest.get).foreach(array =>
        repaidArrays.add((new WeakReference(array), newest.bytes)))
      newest.clear()
      shrinkTo(needed)
    // The loan is empty, or its newest array is still needed and so is put back.
    case newest =>
      newest.foreach { entry =>
        releasedBytes.addAndGet(entry.bytes)
        lentArrays.push(entry)
      }
  }

  /** Whether the loan would still cover `needed` bytes after repaying one array. */
  def canShrinkTo(needed: Long): Boolean =
    Option(lentArrays.peek).exists(lentBytes - _.bytes >= needed)

  /**
   * Removes the arrays that the JVM has reclaimed from the loan, and returns whether there were
   * any. Reading the other soft references marks them as recently used, so that the JVM clears them
   * only when it needs the space.
   */
  def removeReclaimed(): Boolean = lentArrays.removeIf { entry =>
    val isCleared = entry.get == null
    if (isCleared) releasedBytes.addAndGet(-entry.bytes)
    isCleared
  }

  @tailrec private def reuseRepaidArray(): Option[(Array[Long], Long)] = Option(
    repaidArrays.poll()) match {
    case None => None
    case Some((reference, bytes)) =>
      val array = reference.get
      if (array == null) reuseRepaidArray() else Some((array, bytes))
  }

  /**
   * Allocates an array and releases its pages, but only if the old generation clearly has room.
   * Spark's executors exit on any `OutOfMemoryError`, so the allocation must not risk one.
   */
  private def allocateArray(): Option[(Array[Long], Long)] =
    if (releaseFreesNothing || isOldGenerationFull) None
    else {
      val array = new Array[Long](((arrayBytes - HeaderBytes) / java.lang.Long.BYTES).toInt)
      val bytes = NativeLibrary.releasePages(array)
      releaseFreesNothing = bytes == 0
      Some((array, bytes)).filterNot(_ => releaseFreesNothing)
    }

  private def isOldGenerationFull: Boolean =
    OldGeneration.getUsage.getUsed + arrayBytes > GarbageCollector.maxHeap * MaxOldFraction
}

private object Ballast {

  /**
   * The range of array sizes. Small arrays are wasteful, because up to two huge pages stay resident
   * at an array's ends. Large arrays are hard to place, because they need contiguous free regions.
   */
  private val MinArrayBytes = 16L << 20
  private val MaxArrayBytes = 64L << 20

  /** Larger than any JVM's array header, so that the header never takes up an extra region. */
  private val HeaderBytes = 64

  /**
   * The fraction of the heap that the old generation may fill. G1 keeps a tenth of the heap in
   * reserve, and also needs a young generation.
   */
  private val MaxOldFraction = 0.85

  private lazy val OldGeneration =
    ManagementFactory.getMemoryPoolMXBeans.stream.filter(_.getName == "G1 Old Gen").findAny.get

  /** A ballast array, and the number of bytes that releasing its pages freed. */
  private final class LentArray(array: Array[Long], val bytes: Long) extends SoftReference(array)
}

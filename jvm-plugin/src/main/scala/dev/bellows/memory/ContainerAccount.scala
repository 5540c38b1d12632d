package dev.bellows.memory

import java.util.concurrent.TimeUnit
import java.util.concurrent.atomic.AtomicLong

import dev.bellows.jni.NativeLibrary

/**
 * Finds room in the container for native memory that is not part of Spark's off-heap pool. It uses
 * the spare overhead first, and then a loan from the heap ([[Ballast]]). Tasks take no lock here.
 *
 * @param container
 *   `None` if no memory limit is known. A request is then granted even if no loan covers it.
 * @param ballast
 *   `None` if the heap cannot or need not lend
 * @param guaranteedBytes
 *   demand up to this total is granted even if there is no room, because tasks could not finish
 *   with less
 */
private[memory] final class ContainerAccount(
    container: Option[Container],
    ballast: Option[Ballast],
    guaranteedBytes: Long) {
  import ContainerAccount._

  /** The bytes currently granted, and how many of those are overdrafts. */
  private[this] val demand = new AtomicLong
  private[this] val overdrawn = new AtomicLong
  @volatile private[this] var spareOverhead = container.fold(0L)(_.spareOverhead())

  /**
   * The peak demand in the current period and in the previous one. Only the thread that calls
   * [[adjustLoan]] uses `previousPeak`.
   */
  private[this] val peak = new AtomicLong
  private[this] var previousPeak = 0L
  private[this] var periodStart, lastMeasured = System.nanoTime

  /** After the JVM has reclaimed ballast, ordinary requests do not borrow until this time. */
  @volatile private[this] var borrowingPausedUntil = System.nanoTime

  def lentBytes: Long = ballast.fold(0L)(_.lentBytes)

  def canBorrow: Boolean = ballast.exists(!_.releaseFreesNothing)

  /** Finds room for all of `bytes` and returns true, or takes nothing and returns false. */
  def acquire(bytes: Long): Boolean = tryAddDemand(bytes) { needed =>
    ensureRoom(needed, mayBorrow = System.nanoTime - borrowingPausedUntil >= 0) || container.isEmpty
  }

  /**
   * Like [[acquire]], for data that cannot be spilled. Spark would keep such data on the heap
   * whatever its memory pool allowed, so overdrafts may add up to the size of the heap.
   */
  def overdraw(bytes: Long): Boolean = {
    val granted = overdrawn.addAndGet(bytes) <= GarbageCollector.maxHeap && tryAddDemand(bytes) {
      needed =>
        ensureRoom(needed, mayBorrow = true) || container.forall(_.headroom() >= bytes)
    }
    if (!granted) overdrawn.addAndGet(-bytes)
    granted
  }

  def release(bytes: Long): Unit = demand.addAndGet(-bytes): Unit

  def repay(bytes: Long): Unit = {
    overdrawn.addAndGet(-bytes)
    release(bytes)
  }

  /** Adds memory that will be used whether or not there is room, and borrows for it if possible. */
  def forceAcquire(bytes: Long): Unit = ensureRoom(demand.addAndGet(bytes), mayBorrow = true): Unit

  /** Adds `bytes` to the demand, and takes them off again if the new total has no room. */
  private def tryAddDemand(bytes: Long)(hasRoomFor: Long => Boolean): Boolean = {
    val needed = demand.addAndGet(bytes)
    val granted = hasRoomFor(needed) || needed <= guaranteedBytes
    if (granted) peak.accumulateAndGet(needed, _ max _) else release(bytes)
    granted
  }

  /** Borrows, if allowed, until there is room for `needed` bytes. Returns whether there is. */
  private def ensureRoom(needed: Long, mayBorrow: Boolean): Boolean = {
    while (needed > spareOverhead + lentBytes && mayBorrow && ballast.exists(_.grow())) {}
    needed <= spareOverhead + lentBytes
  }

  /**
   * Resizes the loan to match the demand. Only one thread may call this.
   *
   * The loan covers the recent peak demand, because the allocator keeps freed memory for a while
   * and the next task will need as much again. But the loan may exceed the current demand only by
   * `unusedPoolBytes`, the free space in Spark's on-heap pool.
   */
  def adjustLoan(unusedPoolBytes: Long): Unit = {
    val now = System.nanoTime
    if (now - lastMeasured >= MeasureIntervalNanos) {
      spareOverhead = container.fold(0L)(_.spareOverhead())
      lastMeasured = now
    }
    if (now - periodStart >= PeriodNanos) {
      previousPeak = peak.getAndSet(demand.get)
      periodStart = now
    }
    if (ballast.exists(_.removeReclaimed())) {
      borrowingPausedUntil = now + PeriodNanos
      NativeLibrary.trim()
    }
    ensureRoom(demand.get, mayBorrow = now - borrowingPausedUntil >= 0)
    val target = peak.get.max(previousPeak).min(demand.get + unusedPoolBytes).max(demand.get)
    ballast.filter(_.canShrinkTo(target - spareOverhead)).foreach { loan =>
      NativeLibrary.returnFreeMemory()
      loan.shrinkTo(() => target.max(demand.get) - spareOverhead)
    }
  }
}

private object ContainerAccount {

  /** How often the spare overhead is measured again. */
  private val MeasureIntervalNanos = TimeUnit.MILLISECONDS.toNanos(250)

  /** The period over which peak demand is tracked, and also the length of a pause in borrowing. */
  private val PeriodNanos = TimeUnit.SECONDS.toNanos(3)
}

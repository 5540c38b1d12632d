package dev.bellows.memory

import java.util.concurrent.TimeUnit
import java.util.concurrent.atomic.AtomicLong

import dev.bellows.jni.NativeLibrary

/**
 * Finds room in the container for native memory that is outside Spark's off-heap pool: first in what
 * the overhead can spare, and then in a loan from the heap. Tasks take no lock here.
 *
 * @param container
 *   empty if no limit is known. What cannot be borrowed is then simply taken.
 * @param floor
 *   what is granted even with no room for it, as tasks could not finish on less
 */
private[memory] final class ContainerAccount(
    container: Option[Container],
    ballast: Option[Ballast],
    floor: Long) {
  import ContainerAccount._

  private[this] val demand = new AtomicLong
  private[this] val overdrawn = new AtomicLong
  @volatile private[this] var spare = container.fold(0L)(_.spare())

  /** The greatest demand in this period and in the one before. Only the watcher uses the latter. */
  private[this] val peak = new AtomicLong
  private[this] var earlierPeak = 0L
  private[this] var periodStart, measured = System.nanoTime

  /** After the JVM has taken a loan back, the heap is left alone until this time. */
  @volatile private[this] var quietUntil = System.nanoTime

  def lent: Long = ballast.fold(0L)(_.lent)

  def canBorrow: Boolean = ballast.exists(!_.isFutile)

  /** Finds room for all of `bytes`, or for none. */
  def take(bytes: Long): Boolean = kept(bytes) { needed =>
    covers(needed, mayBorrow = System.nanoTime - quietUntil >= 0) || container.isEmpty
  }

  /** The same for what cannot be spilled, which Spark would have held on the heap whatever its pool says. */
  def overdraw(bytes: Long): Boolean = {
    val granted = overdrawn.addAndGet(bytes) <= GarbageCollector.maxHeap && kept(bytes) { needed =>
      covers(needed, mayBorrow = true) || container.forall(_.headroom() >= bytes)
    }
    if (!granted) overdrawn.addAndGet(-bytes)
    granted
  }

  def give(bytes: Long): Unit = demand.addAndGet(-bytes): Unit

  def repay(bytes: Long): Unit = {
    overdrawn.addAndGet(-bytes)
    give(bytes)
  }

  /** Counts memory that is used whether or not there is room for it. */
  def force(bytes: Long): Unit = covers(demand.addAndGet(bytes), mayBorrow = true): Unit

  private def kept(bytes: Long)(hasRoomFor: Long => Boolean): Boolean = {
    val needed = demand.addAndGet(bytes)
    val granted = hasRoomFor(needed) || needed <= floor
    if (granted) peak.accumulateAndGet(needed, _ max _) else give(bytes)
    granted
  }

  private def covers(needed: Long, mayBorrow: Boolean): Boolean = {
    while (needed > spare + lent && mayBorrow && ballast.exists(_.grow())) {}
    needed <= spare + lent
  }

  /**
   * Fits the loan to the demand. It covers the recent peak, because the allocator keeps what it frees
   * for a while and the next task will want as much, but only while Spark's pool has that much `unused`.
   * One thread calls this.
   */
  def adjust(unused: Long): Unit = {
    val now = System.nanoTime
    if (now - measured >= MeasuringNanos) {
      spare = container.fold(0L)(_.spare())
      measured = now
    }
    if (now - periodStart >= PeriodNanos) {
      earlierPeak = peak.getAndSet(demand.get)
      periodStart = now
    }
    if (ballast.exists(_.sweep())) {
      quietUntil = now + PeriodNanos
      NativeLibrary.trim()
    }
    covers(demand.get, mayBorrow = now - quietUntil >= 0)
    val wanted = peak.get.max(earlierPeak).min(demand.get + unused).max(demand.get)
    ballast.filter(_.exceeds(wanted - spare)).foreach { own =>
      NativeLibrary.returnFreeMemory()
      own.shrinkTo(() => wanted.max(demand.get) - spare)
    }
  }
}

private object ContainerAccount {
  private val MeasuringNanos = TimeUnit.MILLISECONDS.toNanos(250)
  private val PeriodNanos = TimeUnit.SECONDS.toNanos(3)
}

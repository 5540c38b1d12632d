package dev.bellows.memory

import java.util.concurrent.TimeUnit
import java.util.concurrent.atomic.{AtomicBoolean, AtomicInteger, AtomicLong, AtomicReference}

import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.sql.bellows.StorageAccess

import dev.bellows.jni.NativeLibrary

/**
 * An executor's native memory. Spark's pool says who may have how much, and [[ContainerAccount]] finds room for
 * it in the container. While native tasks run, a thread fits the loan to their demand.
 */
private[bellows] final class ExecutorMemory private (private val env: SparkEnv) {
  import ExecutorMemory._

  private[this] val storage = new StorageAccess(env)
  private[this] val pool = new SparkPool(storage)
  private[this] val unreserved = ExecutorSize.unreserved(env.conf)
  private[this] val container = Container.ofThisProcess(env.conf)

  private val backing = {
    val isLocal = ExecutorSize.isLocal(env.conf)
    // A standalone worker shares its memory, and any limit, among executors by the size of their heaps.
    val isStandalone = !isLocal && Container.requested(env.conf).isEmpty
    val ballast =
      GarbageCollector.lendingRegion.filter(_ => container.nonEmpty || !isLocal).map(new Ballast(_))
    val own =
      if (isStandalone && ballast.nonEmpty) container.map(_.copy(overhead = 0)) else container
    new ContainerAccount(own, ballast, ExecutorSize.leastNativeBytes(env.conf))
  }

  private[this] val running = new AtomicInteger
  private[this] val isWatched = new AtomicBoolean
  private[this] val isChecked = new AtomicBoolean
  private[this] val chargedCode = new AtomicLong
  @volatile private[this] var lastClosed = 0L

  /** For join tables, which outlive tasks. */
  val shared: Budget = backed(pool.shared)

  /** `spill` makes one of the execution's idle operators spill, and says whether one did. */
  def open(context: TaskContext, spill: () => Boolean): TaskBudget = {
    running.incrementAndGet()
    watch()
    val budget = backed(pool.open(context, spill))
    new TaskBudget {
      private[this] val acquired, overdrawn = new AtomicLong

      override def acquire(bytes: Long): Boolean = counted(acquired, bytes, budget.acquire(bytes))
      override def overdraw(bytes: Long): Boolean =
        counted(overdrawn, bytes, backing.overdraw(bytes))

      override def release(bytes: Long): Unit = {
        acquired.addAndGet(-bytes)
        budget.release(bytes)
      }

      override def repay(bytes: Long): Unit = {
        overdrawn.addAndGet(-bytes)
        backing.repay(bytes)
      }

      override def close(): Unit = {
        release(acquired.get)
        repay(overdrawn.get)
        chargeCode()
        lastClosed = System.nanoTime
        running.decrementAndGet(): Unit
      }
    }
  }

  /** Spark's off-heap pool is a part of the container already. */
  private def backed(budget: Budget): Budget =
    if (storage.isOffHeap) budget
    else
      new Budget {
        override def acquire(bytes: Long): Boolean = budget.acquire(bytes) && {
          val hasRoom = backing.take(bytes)
          if (!hasRoom) budget.release(bytes)
          hasRoom
        }

        override def release(bytes: Long): Unit = {
          backing.give(bytes)
          budget.release(bytes)
        }
      }

  /** The cache of compiled code has a bound of its own, so code that is refused is kept. */
  private def chargeCode(): Unit = {
    val all = NativeLibrary.codeBytes()
    val uncharged = all - chargedCode.getAndAccumulate(all, _ max _)
    if (uncharged > 0 && !pool.shared.acquire(uncharged)) chargedCode.addAndGet(-uncharged): Unit
  }

  private def watch(): Unit = if (isWatched.compareAndSet(false, true)) {
    backing.force(unreserved)
    if (isChecked.compareAndSet(false, true) && !backing.canBorrow) {
      container.flatMap(MemoryShortage.of(_, env.conf)).foreach(MemoryShortage.report)
    }
    val watcher = new Thread(null, () => watchUntilIdle(), "bellows-memory", 0, false)
    watcher.setDaemon(true)
    watcher.start()
  }

  private def watchUntilIdle(): Unit = {
    try
      while (running.get > 0 || System.nanoTime - lastClosed < IdleNanos) {
        Thread.sleep(WatchMilliseconds)
        backing.adjust(storage.unusedHeapBytes)
      }
    finally {
      NativeLibrary.trim()
      backing.give(unreserved)
      backing.adjust(unused = 0)
      isWatched.set(false)
    }
    if (running.get > 0) watch()
  }
}

private[bellows] object ExecutorMemory {
  private val IdleNanos = TimeUnit.SECONDS.toNanos(1)
  private val WatchMilliseconds = 50L

  /** In local mode a process can have several applications, one after another. */
  private val latest = new AtomicReference[ExecutorMemory]

  def current: ExecutorMemory = {
    val (known, env) = (latest.get, SparkEnv.get)
    if (known != null && (known.env eq env)) known
    else {
      NativeLibrary.configureAllocators(
        ExecutorSize.budget(env.conf),
        ExecutorSize.canKeepFreedMemory(env.conf))
      latest.compareAndSet(known, new ExecutorMemory(env))
      current
    }
  }

  /** What the heap has lent to the library now. */
  def lentBytes(): Long = current.backing.lent

  private def counted(total: AtomicLong, bytes: Long, granted: Boolean) = {
    if (granted) total.addAndGet(bytes)
    granted
  }
}

package dev.bellows.memory

import java.util.concurrent.TimeUnit
import java.util.concurrent.atomic.{AtomicBoolean, AtomicInteger, AtomicLong, AtomicReference}

import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.sql.bellows.StorageAccess

import dev.bellows.jni.NativeLibrary

/**
 * Manages an executor's native memory. A reservation needs two approvals: Spark's memory pool
 * ([[SparkPool]]) decides how much each task may have, and [[ContainerAccount]] finds room for that
 * memory in the container. While native tasks run, a watcher thread resizes the loan from the heap
 * to match their demand.
 */
private[bellows] final class ExecutorMemory private (private val env: SparkEnv) {
  import ExecutorMemory._

  private[this] val storage = new StorageAccess(env)
  private[this] val pool = new SparkPool(storage)
  private[this] val unreservedBytes = ExecutorSize.unreservedBytes(env.conf)
  private[this] val container = Container.forThisProcess(env.conf)

  private val account = {
    val isLocal = ExecutorSize.isLocal(env.conf)
    // A standalone worker divides its memory, and any cgroup limit, among executors by their heap
    // sizes. So an executor that can borrow from its heap does not count on any overhead.
    val isStandalone = !isLocal && Container.requested(env.conf).isEmpty
    val ballast =
      GarbageCollector.ballastRegionBytes
        .filter(_ => container.nonEmpty || !isLocal)
        .map(new Ballast(_))
    val usableContainer =
      if (isStandalone && ballast.nonEmpty) container.map(_.copy(overhead = 0)) else container
    new ContainerAccount(usableContainer, ballast, ExecutorSize.minNativeBytes(env.conf))
  }

  private[this] val openExecutions = new AtomicInteger
  private[this] val isWatcherRunning = new AtomicBoolean
  private[this] val hasCheckedForShortage = new AtomicBoolean

  /** How many bytes of JIT-compiled code have been charged to the shared budget. */
  private[this] val chargedCodeBytes = new AtomicLong
  @volatile private[this] var lastCloseNanos = 0L

  /** The budget for shared join hash tables, which outlive the tasks that build them. */
  val shared: Budget = withContainerCheck(pool.shared)

  /**
   * Opens the budget for one native execution.
   *
   * @param spill
   *   makes one of the execution's idle operators spill, and returns whether one did
   */
  def open(context: TaskContext, spill: () => Boolean): TaskBudget = {
    openExecutions.incrementAndGet()
    startWatcher()
    val budget = withContainerCheck(pool.open(context, spill))
    new TaskBudget {
      private[this] val acquired, overdrawn = new AtomicLong

      override def acquire(bytes: Long): Boolean =
        addIfGranted(acquired, bytes, budget.acquire(bytes))
      override def overdraw(bytes: Long): Boolean =
        addIfGranted(overdrawn, bytes, account.overdraw(bytes))

      override def release(bytes: Long): Unit = {
        acquired.addAndGet(-bytes)
        budget.release(bytes)
      }

      override def repay(bytes: Long): Unit = {
        overdrawn.addAndGet(-bytes)
        account.repay(bytes)
      }

      override def close(): Unit = {
        release(acquired.get)
        repay(overdrawn.get)
        chargeCode()
        lastCloseNanos = System.nanoTime
        openExecutions.decrementAndGet(): Unit
      }
    }
  }

  /**
   * Wraps a budget so that each reservation must also find room in the container. Spark's off-heap
   * pool needs no such check, because the container's size already includes it.
   */
  private def withContainerCheck(budget: Budget): Budget =
    if (storage.isOffHeap) budget
    else
      new Budget {
        override def acquire(bytes: Long): Boolean = budget.acquire(bytes) && {
          val hasRoom = account.acquire(bytes)
          if (!hasRoom) budget.release(bytes)
          hasRoom
        }

        override def release(bytes: Long): Unit = {
          account.release(bytes)
          budget.release(bytes)
        }
      }

  /**
   * Charges newly compiled code to the shared budget. The code cache has its own size limit, so the
   * code is kept even if the budget refuses.
   */
  private def chargeCode(): Unit = {
    val codeBytes = NativeLibrary.codeBytes()
    val uncharged = codeBytes - chargedCodeBytes.getAndAccumulate(codeBytes, _ max _)
    if (uncharged > 0 && !pool.shared.acquire(uncharged))
      chargedCodeBytes.addAndGet(-uncharged): Unit
  }

  private def startWatcher(): Unit = if (isWatcherRunning.compareAndSet(false, true)) {
    account.forceAcquire(unreservedBytes)
    if (hasCheckedForShortage.compareAndSet(false, true) && !account.canBorrow) {
      container.flatMap(MemoryShortage.detect(_, env.conf)).foreach(MemoryShortage.report)
    }
    // The last two arguments keep the default stack size, and stop the thread from inheriting the
    // task's thread-locals.
    val watcher = new Thread(null, () => watchUntilIdle(), "bellows-memory", 0, false)
    watcher.setDaemon(true)
    watcher.start()
  }

  private def watchUntilIdle(): Unit = {
    try
      while (openExecutions.get > 0 || System.nanoTime - lastCloseNanos < IdleNanos) {
        Thread.sleep(WatchIntervalMillis)
        account.adjustLoan(storage.unusedHeapBytes)
      }
    finally {
      NativeLibrary.trim()
      account.release(unreservedBytes)
      account.adjustLoan(unusedPoolBytes = 0)
      isWatcherRunning.set(false)
    }
    // An execution that opened while this watcher was stopping could not start a new watcher.
    if (openExecutions.get > 0) startWatcher()
  }
}

private[bellows] object ExecutorMemory {

  /** The watcher repays the loan and exits after this long without a native execution. */
  private val IdleNanos = TimeUnit.SECONDS.toNanos(1)
  private val WatchIntervalMillis = 50L

  /** The latest application's instance. In local mode, one JVM can run several in turn. */
  private val latest = new AtomicReference[ExecutorMemory]

  def current: ExecutorMemory = {
    val existing = latest.get
    val env = SparkEnv.get
    if (existing != null && (existing.env eq env)) existing
    else {
      NativeLibrary.configureAllocators(
        ExecutorSize.budget(env.conf),
        ExecutorSize.canKeepFreedMemory(env.conf))
      // If another thread sets its instance first, the recursive call returns that instance.
      latest.compareAndSet(existing, new ExecutorMemory(env))
      current
    }
  }

  /** The current size of the loan from the heap. */
  def lentBytes(): Long = current.account.lentBytes

  private def addIfGranted(total: AtomicLong, bytes: Long, granted: Boolean) = {
    if (granted) total.addAndGet(bytes)
    granted
  }
}

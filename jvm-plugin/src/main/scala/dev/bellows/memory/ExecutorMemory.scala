package dev.bellows.memory

import java.util.concurrent.{CompletableFuture, TimeUnit}

import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.sql.bellows.StorageAccess
import org.slf4j.LoggerFactory

import dev.bellows.boundary.NativeLibrary

/** Chooses the process's pool, charges compiled code to it, and gives memory back when no task runs. */
private[bellows] object ExecutorMemory {
  private val IdleSeconds = 1L
  private val MeasuringMilliseconds = 250L

  /** In local mode a process can have several applications, one after another. */
  private var current: Option[(SparkEnv, Pool)] = None
  private var chargedCode = 0L
  private var opened = 0L
  private var closed = 0L

  def pool: Pool = synchronized {
    val env = SparkEnv.get
    if (!current.exists(_._1 eq env)) {
      val container = Container.ofThisProcess(env.conf)
      NativeLibrary.configureAllocators(
        container.fold(Container.executorBudget(env.conf))(_.budget(Container.inUse())))
      current = Some((env, container.fold[Pool](new SparkPool(new StorageAccess(env)))(spare)))
      chargedCode = 0L
    }
    current.get._2
  }

  private def spare(container: Container): Pool = {
    val log = LoggerFactory.getLogger(classOf[Container])
    container.shortage.foreach(shortage =>
      log.warn(s"$shortage. Native operators will spill early."))
    var (size, expiry) = (0L, System.nanoTime)
    new SparePool(handedOut => {
      if (System.nanoTime - expiry >= 0) {
        val estimated = container.budget(Container.inUse())
        def measured = (handedOut + container.headroom).max(0L)
        size = measured
        // Much of what no bean reports is memory that the JVM's compilers have freed.
        if (size < estimated) {
          NativeLibrary.trim()
          size = measured
        }
        size = size.min(estimated)
        expiry = System.nanoTime + TimeUnit.MILLISECONDS.toNanos(MeasuringMilliseconds)
      }
      size
    })
  }

  def open(context: TaskContext, spill: () => Boolean): TaskBudget = synchronized {
    opened += 1
    pool.open(context, spill)
  }

  def close(budget: TaskBudget): Unit = {
    budget.close()
    synchronized {
      closed += 1
      // The cache has a bound of its own, so code that is refused is kept.
      val uncharged = NativeLibrary.codeBytes() - chargedCode
      if (uncharged > 0 && current.exists(_._2.shared.acquire(uncharged))) chargedCode += uncharged
      if (closed == opened) trimUnlessOpenedAfter(opened)
    }
  }

  private def trimUnlessOpenedAfter(count: Long): Unit =
    CompletableFuture.delayedExecutor(IdleSeconds, TimeUnit.SECONDS, _.run()).execute { () =>
      if (synchronized(opened == count)) NativeLibrary.trim()
    }
}

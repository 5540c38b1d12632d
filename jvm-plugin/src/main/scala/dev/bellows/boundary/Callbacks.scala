package dev.bellows.boundary

import java.nio.ByteBuffer

import scala.collection.mutable

import org.apache.spark.{TaskContext, TaskKilledException}
import org.apache.spark.sql.bellows.TaskAccess
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.proto.Failure

/**
 * What the library calls, by name, while it runs one task's plan.
 *
 * The library sees only that a call threw. The exception is kept here and thrown again once native
 * code has unwound, because Spark acts on its class: a `FetchFailedException` reruns a stage.
 */
private[boundary] final class Callbacks(
    host: TaskHost,
    context: TaskContext,
    isCompleting: () => Boolean) {
  private[this] val budget = new TaskBudget(TaskAccess.memoryManager(context))
  private[this] val inputs = mutable.Map.empty[Int, InputFeed]
  private[this] val splits = mutable.Map.empty[(Int, Int), InputFeed]
  private[this] var thrown: Throwable = _

  /** To the library this was a refusal, which an operator may survive. The task must not. */
  private[this] var thrownByBudget: Throwable = _

  def checkCancelled(): Unit = keeping {
    checkBudget()
    TaskAccess.throwIfKilled(context)
    if (isCompleting()) throw new TaskKilledException("the task has completed")
  }

  def nextInput(index: Int): ArrowBatch = pull(inputs, index)(host.input(index))

  def nextFromSplit(operator: Int, split: Int): ArrowBatch =
    pull(splits, (operator, split))(host.readWithSpark(operator, split))

  def readFile(operator: Int, split: Int, offset: Long, into: ByteBuffer): Unit =
    keeping(host.readFile(operator, split, offset, into))

  def acquire(bytes: Long): Boolean =
    try budget.acquire(bytes)
    catch {
      case cause: Throwable =>
        thrownByBudget = cause
        false
    }

  def release(bytes: Long): Unit = budget.freeMemory(bytes)

  /** Throws the exception for a serialised `Failure`. */
  def fail(serialised: Array[Byte]): Unit = {
    checkBudget()
    val failure = Failure.parseFrom(serialised)
    // An expression can only have failed on a row from before the one that threw.
    if (thrown != null && !failure.hasExpression && !failure.hasAggregate) throw thrown
    if (!failure.hasMemory) throw host.exceptionFor(failure)
    val error = TaskAccess.outOfMemory(failure.getMemory.getRequested, budget.lastOffer)
    throw error.initCause(new IllegalStateException(failure.getMessage))
  }

  def checkBudget(): Unit = if (thrownByBudget != null) throw thrownByBudget

  def close(): Unit = {
    (inputs.values ++ splits.values).foreach(_.close())
    if (budget.getUsed > 0) budget.freeMemory(budget.getUsed)
  }

  private def pull[K](feeds: mutable.Map[K, InputFeed], key: K)(
      open: => Iterator[ColumnarBatch]): ArrowBatch = keeping {
    val feed = feeds.getOrElseUpdate(key, new InputFeed(open))
    val batch = feed.next()
    if (batch == null) {
      feed.close()
      // Lets go of the reader, of which a task with many small files has many.
      feeds(key) = new InputFeed(Iterator.empty)
    }
    batch
  }

  private def keeping[T](call: => T): T =
    try call
    catch {
      case cause: Throwable =>
        thrown = cause
        throw cause
    }
}

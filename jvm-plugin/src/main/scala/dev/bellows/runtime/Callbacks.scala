package dev.bellows.runtime

import java.io.IOException
import java.nio.ByteBuffer

import scala.collection.mutable

import org.apache.spark.{TaskContext, TaskKilledException}
import org.apache.spark.sql.bellows.{SpillAccess, TaskAccess}
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.memory.{Budget, ExecutorMemory}
import dev.bellows.proto.Failure
import dev.bellows.vector.{ArrowBatch, BatchExporter}

/**
 * What the library calls, by name, while it runs one task's plan.
 *
 * The library sees only that a call threw. The exception is kept here and thrown again once native
 * code has unwound, because Spark acts on its class: a `FetchFailedException` reruns a stage.
 */
private[runtime] final class Callbacks(
    host: TaskHost,
    context: TaskContext,
    isCompleting: () => Boolean,
    spill: () => Boolean)
    extends Budget {
  private[this] val budget = ExecutorMemory.current.open(context, spill)
  private[this] val inputs = mutable.Map.empty[Int, BatchExporter]
  private[this] val splits = mutable.Map.empty[(Int, Int), BatchExporter]
  private[this] var thrown: Throwable = _

  /** What reading the current split's file threw. The library survives that by leaving it to Spark. */
  private[this] var thrownByFile: Throwable = _

  private[this] val runners = mutable.Map.empty[(Int, Int), CallbackRunner]

  /** To the library this was a refusal or a row's error, which it may survive. The task must not. */
  private[this] var fatal: Throwable = _

  def checkCancelled(): Unit = keeping {
    checkFatal()
    TaskAccess.throwIfKilled(context)
    if (isCompleting()) throw new TaskKilledException("the task has completed")
  }

  def nextInput(index: Int): ArrowBatch = pull(inputs, index)(host.input(index))

  def nextFromSplit(operator: Int, split: Int): ArrowBatch =
    pull(splits, (operator, split))(host.scans(operator).readWithSpark(split))

  def evaluate(
      operator: Int,
      expr: Int,
      rows: Array[Byte],
      ends: Array[Int],
      faulty: Array[Int],
      stops: Boolean): ArrowBatch =
    try {
      checkCancelled()
      val runner = runners.getOrElseUpdate((operator, expr), host.callback(operator, expr))
      runner.evaluate(rows, ends, faulty, stops)
    } catch {
      case cause: Throwable =>
        fatal = cause
        throw cause
    }

  def enterSplit(operator: Int, split: Int): Unit = keeping {
    thrownByFile = null
    host.scans(operator).enterSplit(Some(split).filter(_ >= 0))
  }

  def prefetch(operator: Int, split: Int, ends: Array[Long]): Unit =
    reading(
      host.scans(operator).prefetch(split, ends.grouped(2).map(own => (own(0), own(1))).toList))

  def readFile(operator: Int, split: Int, offset: Long, into: ByteBuffer): Unit =
    reading(host.scans(operator).read(split, offset, into))

  def isFileIgnored(): Boolean = thrownByFile.isInstanceOf[IgnoredMissingFile]

  def sharedBudget(): Budget = keeping(ExecutorMemory.current.shared)

  def spillDirectory(): String = keeping(SpillAccess.directory())

  def encrypts(): Boolean = keeping(SpillAccess.encrypts)

  def cipher(encrypts: Boolean, bytes: Array[Byte]): Array[Byte] =
    keeping(if (encrypts) SpillAccess.encrypt(bytes) else SpillAccess.decrypt(bytes))

  override def acquire(bytes: Long): Boolean = refusingIfFatal(budget.acquire(bytes))

  override def release(bytes: Long): Unit = budget.release(bytes)

  def overdraw(bytes: Long): Boolean = refusingIfFatal(budget.overdraw(bytes))

  def repay(bytes: Long): Unit = budget.repay(bytes)

  /** Throws the exception for a serialised `Failure`. */
  def fail(serialised: Array[Byte]): Unit = {
    checkFatal()
    val failure = Failure.parseFrom(serialised)
    if (failure.hasFile) {
      val (scan, split) = (host.scans(failure.getFile.getOperator), failure.getFile.getSplit)
      throw Option(thrownByFile).getOrElse(scan.cannotRead(split, failure.getMessage))
    }
    // An expression can only have failed on a row from before the one that threw.
    if (thrown != null && !failure.hasExpression && !failure.hasAggregate) throw thrown
    if (failure.hasExpression) {
      val site = (failure.getExpression.getOperator, failure.getExpression.getExpr)
      runners.get(site).flatMap(_.raised).foreach(throw _)
    }
    if (failure.hasSpill) throw new IOException(failure.getMessage)
    if (!failure.hasMemory) throw host.exceptionFor(failure)
    val error = TaskAccess.outOfMemory(failure.getMemory.getRequested, 0L)
    throw error.initCause(new IllegalStateException(failure.getMessage))
  }

  def checkFatal(): Unit = if (fatal != null) throw fatal

  def close(): Unit = {
    (inputs.values ++ splits.values).foreach(_.close())
    runners.values.foreach(_.close())
    budget.close()
    host.scans.values.foreach(_.close())
  }

  private def pull[K](feeds: mutable.Map[K, BatchExporter], key: K)(
      open: => Iterator[ColumnarBatch]): ArrowBatch = keeping {
    val feed = feeds.getOrElseUpdate(key, new BatchExporter(open))
    val batch = feed.next()
    if (batch == null) {
      feed.close()
      // Lets go of the reader, of which a task with many small files has many.
      feeds(key) = new BatchExporter(Iterator.empty)
    }
    batch
  }

  private def refusingIfFatal(grant: => Boolean): Boolean =
    try grant
    catch {
      case cause: Throwable =>
        fatal = cause
        false
    }

  private def reading(call: => Unit): Unit =
    try call
    catch {
      case cause: Throwable =>
        thrownByFile = cause
        throw cause
    }

  private def keeping[T](call: => T): T =
    try call
    catch {
      case cause: Throwable =>
        thrown = cause
        throw cause
    }
}

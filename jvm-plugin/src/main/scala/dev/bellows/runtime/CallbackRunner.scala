package dev.bellows.runtime

import scala.util.control.{NonFatal, NoStackTrace}

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{GenericInternalRow, UnsafeRow}
import org.apache.spark.sql.types.IntegerType
import org.apache.spark.unsafe.Platform

import dev.bellows.serde.SparkCall
import dev.bellows.vector.{ArrowBatch, BatchWriter}

/**
 * Evaluates one callback expression with Spark's generated code, for one task. The protocol is that
 * of `HostFunctions::evaluate` in the native library.
 */
private[runtime] final class CallbackRunner(call: SparkCall, partition: Int) {
  private[this] val project = call.compile(partition)
  private[this] val types = Seq(call.expression.dataType, IntegerType)
  private[this] val writer = new BatchWriter(types)
  private[this] val results = new ArrowBatch(types)
  private[this] val row = new UnsafeRow(call.passedArgs.length)

  /**
   * The exception that last stopped an evaluation. It is saved because a UDF might not throw again
   * if the failing row were replayed.
   */
  var lastError: Option[Throwable] = None

  /**
   * Evaluates as many of the rows as fit in one batch. The batch has two columns, the result and an
   * outcome code: 0 for success, -1 if the call threw, and `n + 1` if it read the faulty field `n`.
   *
   * @param rows
   *   the arguments, as consecutive `UnsafeRow`s
   * @param rowEnds
   *   the offset at which each row ends
   * @param faults
   *   the arguments whose own evaluation failed, as flattened (row, field) pairs in ascending order
   * @param stopsAtError
   *   whether to stop at the first row that throws
   */
  def evaluate(
      rows: Array[Byte],
      rowEnds: Array[Int],
      faults: Array[Int],
      stopsAtError: Boolean): ArrowBatch = {
    writer.start(results)
    var start, nextFault = 0
    var hasStopped = false
    while (writer.rows < rowEnds.length && !writer.isFull && !hasStopped) {
      val end = rowEnds(writer.rows)
      row.pointTo(rows, Platform.BYTE_ARRAY_OFFSET.toLong + start, end - start)
      start = end
      // This row's (row, field) pairs are those from `firstFault` until `nextFault`.
      val firstFault = nextFault
      while (nextFault < faults.length && faults(nextFault) == writer.rows) nextFault += 2
      val result =
        try
          project(
            if (nextFault == firstFault) row else rowWithFaults(faults, firstFault, nextFault))
        catch {
          case NonFatal(thrown) =>
            hasStopped = stopsAtError
            // Spark's code may have wrapped a `FaultyRead` in another exception.
            val faultOutcome = Iterator
              .iterate(thrown)(_.getCause)
              .takeWhile(_ != null)
              .take(CallbackRunner.MaxCauses)
              .collectFirst { case CallbackRunner.FaultyRead(field) =>
                field + 1
              }
            if (stopsAtError && faultOutcome.isEmpty) lastError = Some(thrown)
            InternalRow(null, faultOutcome.getOrElse(-1))
        }
      writer.append(result)
    }
    writer.finish()
    results
  }

  /**
   * A copy of the current row that throws `FaultyRead` when a faulty field is accessed. Spark's
   * code reads a field, or tests it for null, exactly where it first needs the value. So a fault
   * takes effect only if Spark would have evaluated that argument.
   */
  private def rowWithFaults(faults: Array[Int], from: Int, until: Int): InternalRow = {
    val faultyFields = (from until until by 2).map(pair => faults(pair + 1))
    new GenericInternalRow(row.toSeq(call.passedArgs.map(_._2)).toArray) {
      override protected def genericGet(field: Int): Any =
        if (faultyFields.contains(field)) throw CallbackRunner.FaultyRead(field)
        else super.genericGet(field)
    }
  }

  def close(): Unit = results.free()
}

private object CallbackRunner {
  private final case class FaultyRead(field: Int) extends RuntimeException with NoStackTrace

  /** Limits the search through an exception's causes, which can form a cycle. */
  private final val MaxCauses = 20
}

package dev.bellows.runtime

import scala.util.control.{NonFatal, NoStackTrace}

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{GenericInternalRow, UnsafeRow}
import org.apache.spark.sql.types.IntegerType
import org.apache.spark.unsafe.Platform

import dev.bellows.serde.SparkCall
import dev.bellows.vector.{ArrowBatch, BatchWriter}

/** Evaluates one call for one task, as `HostFunctions::evaluate` in the library describes. */
private[runtime] final class CallbackRunner(call: SparkCall, partition: Int) {
  private[this] val project = call.compile(partition)
  private[this] val types = Seq(call.expression.dataType, IntegerType)
  private[this] val writer = new BatchWriter(types)
  private[this] val answer = new ArrowBatch(types)
  private[this] val row = new UnsafeRow(call.passed.length)

  /** What last ended an answer. A user's function need not raise it again if it is replayed. */
  var raised: Option[Throwable] = None

  def evaluate(
      rows: Array[Byte],
      ends: Array[Int],
      faulty: Array[Int],
      stops: Boolean): ArrowBatch = {
    writer.start(answer)
    var start, nextFaulty = 0
    var hasStopped = false
    while (writer.rows < ends.length && !writer.isFull && !hasStopped) {
      val end = ends(writer.rows)
      row.pointTo(rows, Platform.BYTE_ARRAY_OFFSET.toLong + start, end - start)
      start = end
      val firstFaulty = nextFaulty
      while (nextFaulty < faulty.length && faulty(nextFaulty) == writer.rows) nextFaulty += 2
      val result =
        try
          project(if (nextFaulty == firstFaulty) row else guarded(faulty, firstFaulty, nextFaulty))
        catch {
          case NonFatal(thrown) =>
            hasStopped = stops
            val read = Iterator
              .iterate(thrown)(_.getCause)
              .takeWhile(_ != null)
              .take(CallbackRunner.MaxCauses)
              .collectFirst { case CallbackRunner.FaultyRead(field) =>
                field + 1
              }
            if (stops && read.isEmpty) raised = Some(thrown)
            InternalRow(null, read.getOrElse(-1))
        }
      writer.append(result)
    }
    writer.finish()
    answer
  }

  /** Spark's code reads a field, or tests it for null, where it first needs it and only there. */
  private def guarded(faulty: Array[Int], from: Int, until: Int): InternalRow = {
    val fields = (from until until by 2).map(pair => faulty(pair + 1))
    new GenericInternalRow(row.toSeq(call.passed.map(_._2)).toArray) {
      override protected def genericGet(field: Int): Any =
        if (fields.contains(field)) throw CallbackRunner.FaultyRead(field)
        else super.genericGet(field)
    }
  }

  def close(): Unit = answer.free()
}

private object CallbackRunner {
  private final case class FaultyRead(field: Int) extends RuntimeException with NoStackTrace

  /** A chain of causes can be a loop. */
  private final val MaxCauses = 20
}

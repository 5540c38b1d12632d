package dev.bellows.runtime

import scala.util.control.NonFatal

import org.apache.spark.SparkException
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.types.LongType

import dev.bellows.proto
import dev.bellows.serde.{ProtoTypes, SparkCall}

/** Gets Spark's own exception for a native failure, by evaluating Spark's expression on its values. */
private[bellows] final class ErrorReplay(
    val calls: Seq[Map[Int, SparkCall]],
    additions: Map[Int, Seq[Option[Expression]]])
    extends Serializable {

  def exceptionFor(failure: proto.Failure, partition: Int): Throwable = {
    def raisedBy(call: SparkCall, args: Int => proto.Value): Option[Throwable] = {
      val values = call.passed.map { case (arg, dataType) =>
        ProtoTypes.catalyst(args(arg), dataType)
      }
      try {
        call.compile(partition)(InternalRow.fromSeq(values))
        None
      } catch { case NonFatal(raised) => Some(raised) }
    }
    val raised =
      if (failure.hasExpression) {
        val call = failure.getExpression
        raisedBy(calls(call.getOperator)(call.getExpr), call.getArgs)
      } else if (failure.hasAggregate) {
        val sum = failure.getAggregate
        additions(sum.getOperator)(sum.getFunction).flatMap { add =>
          raisedBy(
            SparkCall(add, Seq(0 -> LongType, 1 -> LongType)),
            Seq(sum.getBuffer, sum.getInput))
        }
      } else {
        None
      }
    raised.getOrElse(SparkException.internalError(s"Bellows failed: ${failure.getMessage}"))
  }
}

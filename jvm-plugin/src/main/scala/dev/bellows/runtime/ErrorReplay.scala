package dev.bellows.runtime

import scala.util.control.NonFatal

import org.apache.spark.SparkException
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.types.LongType

import dev.bellows.proto
import dev.bellows.serde.{ProtoTypes, SparkCall}

/**
 * Reproduces Spark's own exception for a native failure, by evaluating the Catalyst expression on
 * the values that failed.
 *
 * @param calls
 *   for each operator, the Catalyst expression of each call, by expression index
 * @param sumAdditions
 *   see `PlanBuilder.sumAdditions`
 */
private[bellows] final class ErrorReplay(
    val calls: Seq[Map[Int, SparkCall]],
    sumAdditions: Map[Int, Seq[Option[Expression]]])
    extends Serializable {

  def exceptionFor(failure: proto.Failure, partition: Int): Throwable = {
    def thrownBy(call: SparkCall, args: Int => proto.Value): Option[Throwable] = {
      val values = call.passedArgs.map { case (arg, dataType) =>
        ProtoTypes.toCatalystValue(args(arg), dataType)
      }
      try {
        call.compile(partition)(InternalRow.fromSeq(values))
        None
      } catch { case NonFatal(thrown) => Some(thrown) }
    }
    val thrown =
      if (failure.hasExpression) {
        val call = failure.getExpression
        thrownBy(calls(call.getOperator)(call.getExpr), call.getArgs)
      } else if (failure.hasAggregate) {
        val sum = failure.getAggregate
        // The `Add` reads two longs: the sum so far, and the value that made it overflow.
        sumAdditions(sum.getOperator)(sum.getFunction).flatMap { add =>
          thrownBy(
            SparkCall(add, Seq(0 -> LongType, 1 -> LongType)),
            Seq(sum.getBuffer, sum.getInput))
        }
      } else {
        None
      }
    thrown.getOrElse(SparkException.internalError(s"Bellows failed: ${failure.getMessage}"))
  }
}

package dev.bellows.exec

import scala.util.control.NonFatal

import org.apache.spark.SparkException
import org.apache.spark.sql.catalyst.expressions.{Expression, Literal}

import dev.bellows.boundary.ProtoTypes
import dev.bellows.proto

/** Gets Spark's own exception for a native failure, by evaluating Spark's expression on its values. */
private[exec] final class Replay(
    calls: Seq[Map[Int, Expression]],
    additions: Map[Int, Seq[Option[Expression]]])
    extends Serializable {

  def exceptionFor(failure: proto.Failure): Throwable = {
    val raised =
      if (failure.hasExpression) {
        val call = failure.getExpression
        raisedBy(
          calls(call.getOperator)(call.getExpr),
          (0 until call.getArgsCount).map(call.getArgs))
      } else if (failure.hasAggregate) {
        val sum = failure.getAggregate
        additions(sum.getOperator)(sum.getFunction)
          .flatMap(raisedBy(_, Seq(sum.getBuffer, sum.getInput)))
      } else {
        None
      }
    raised.getOrElse(SparkException.internalError(s"Bellows failed: ${failure.getMessage}"))
  }

  private def raisedBy(call: Expression, args: Seq[proto.Value]): Option[Throwable] = {
    val literals = call.children.zip(args).map { case (child, value) =>
      Literal(ProtoTypes.catalyst(value, child.dataType), child.dataType)
    }
    val applied = call.withNewChildren(literals)
    try {
      applied.eval()
      None
    } catch { case NonFatal(raised) => Some(raised) }
  }
}

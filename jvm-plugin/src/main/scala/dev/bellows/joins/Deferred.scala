package dev.bellows.joins

import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression
import org.apache.spark.sql.catalyst.plans.logical._

private[joins] object Deferred {

  /** What Spark's generated code computes only for the rows on which a join above asks for it. */
  def columns(input: LogicalPlan): Seq[Expression] = input match {
    case Project(own, child) => own ++ columns(child)
    case Aggregate(_, own, _, _) =>
      own.map(_.transformDown { case call: AggregateExpression => call.resultAttribute })
    case _: Filter | _: Join | _: Union | _: Generate => input.children.flatMap(columns)
    case _ => Nil
  }
}

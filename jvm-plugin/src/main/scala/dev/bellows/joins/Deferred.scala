package dev.bellows.joins

import org.apache.spark.sql.catalyst.expressions.{Expression, PredicateHelper, SubqueryExpression}
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.datasources.LogicalRelation

/** What an input of a join computes in one order of joins, and may be spared in another. */
private[joins] object Deferred extends PredicateHelper {

  /**
   * Spark's generated code computes a column only for the rows on which a join above asks for it.
   * And a table that is streamed is not even filtered if a broadcast turns out to be empty.
   */
  def apply(input: LogicalPlan, limits: Broadcasts): Seq[Expression] = input match {
    case Project(own, child) => own ++ apply(child, limits)
    case node: Aggregate =>
      node.aggregateExpressions.map(_.transformDown { case call: AggregateExpression =>
        call.resultAttribute
      })
    case Filter(condition, table: LogicalRelation) if limits.mayShuffle(table) =>
      splitConjunctivePredicates(condition).filterNot(SubqueryExpression.hasSubquery)
    case _: Filter | _: Join | _: Union | _: Generate => input.children.flatMap(apply(_, limits))
    case _ => Nil
  }
}

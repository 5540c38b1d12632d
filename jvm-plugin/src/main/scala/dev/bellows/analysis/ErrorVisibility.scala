package dev.bellows.analysis

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.{AggregateExpression, Sum}
import org.apache.spark.sql.catalyst.plans.{FullOuter, InnerLike, LeftSemi, RightOuter}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.{SortExec, SparkPlan}
import org.apache.spark.sql.execution.aggregate.{BaseAggregateExec, SortAggregateExec}
import org.apache.spark.sql.execution.datasources.LogicalRelation
import org.apache.spark.sql.execution.exchange.Exchange
import org.apache.spark.sql.execution.joins.SortMergeJoinExec
import org.apache.spark.sql.types.LongType

import dev.bellows.serde.CanThrow

/**
 * Which errors of a node Spark's plan may never meet. Spark streams rows, and its generated code
 * computes a column at its first use. So an expression that would throw on some row is harmless if
 * that row is dropped first, or is never pulled. A change of plan must not expose it.
 */
private[bellows] object ErrorVisibility extends PredicateHelper {

  /**
   * Whether a join above `input` may be hiding one of its errors, by dropping the row before a column
   * is computed or by not streaming the input at all.
   *
   * @param isStreamed
   *   false for a table so small that Spark broadcasts it, and so filters all of it
   */
  def mayBeHidden(input: LogicalPlan, isStreamed: LogicalPlan => Boolean): Boolean = {
    def lazilyEvaluated(plan: LogicalPlan): Seq[Expression] = plan match {
      case _: LeafNode | _: Sort | _: Window | ShufflingRepartition() => Nil
      case aggregate: Aggregate =>
        aggregate.aggregateExpressions.map(_.transformDown { case call: AggregateExpression =>
          call.resultAttribute
        })
      case Filter(_, table: LogicalRelation) if !isStreamed(table) => Nil
      case _ => ownExpressions(plan) ++ plan.children.flatMap(lazilyEvaluated)
    }
    CanThrow(lazilyEvaluated(input), input.conf)
  }

  /** A subquery runs as a plan of its own, or becomes a join. */
  private def ownExpressions(plan: LogicalPlan): Seq[Expression] = plan match {
    case Filter(condition, _) =>
      splitConjunctivePredicates(condition).filterNot(SubqueryExpression.hasSubquery)
    case generate: Generate => generate.generator.children
    case _ => plan.expressions
  }

  /** Whether Spark's operator reads all of its input before it yields a row. */
  def isBlocking(node: SparkPlan): Boolean = node match {
    case _: SortAggregateExec => false
    case _: SortExec | _: Exchange | _: BaseAggregateExec => true
    case _ => false
  }

  /** Whether a sort-merge join stops reading one of its sides once the other has ended. */
  def mayStopReading(join: SortMergeJoinExec, side: SparkPlan): Boolean = join.joinType match {
    case _: InnerLike | LeftSemi => true
    case FullOuter => false
    case other => side eq (if (other == RightOuter) join.left else join.right)
  }

  /** Whether pulling more of a node's rows can throw, where pulling fewer would not. */
  def dependsOnRowsPulled(node: SparkPlan): Boolean = {
    val throwsItself = node match {
      case sorted: SortAggregateExec =>
        val functions = sorted.aggregateExpressions.map(_.aggregateFunction)
        functions.exists(own => own.isInstanceOf[Sum] && own.dataType == LongType) ||
        CanThrow(functions.flatMap(_.children) ++ sorted.resultExpressions, node.conf)
      case aggregate: BaseAggregateExec =>
        CanThrow(aggregate.resultExpressions, node.conf)
      // Its keys were computed to sort its input.
      case join: SortMergeJoinExec => CanThrow(join.condition.toSeq, node.conf)
      case _ =>
        node.children.nonEmpty && !isBlocking(node) &&
        CanThrow(node.expressions.flatMap(scalarParts), node.conf)
    }
    throwsItself || !isBlocking(node) && node.children.exists(dependsOnRowsPulled)
  }

  /** Leaves out the expressions that only describe an operator, and have no value of their own. */
  private def scalarParts(expression: Expression): Seq[Expression] = expression match {
    case _: SortOrder | _: Generator => expression.children
    case _ if expression.exists(_.isInstanceOf[WindowExpression]) => Nil
    case _: WindowFunction => Nil
    case _ => Seq(expression)
  }
}

package dev.bellows.analysis

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.{AggregateExpression, Sum}
import org.apache.spark.sql.catalyst.plans.{FullOuter, InnerLike, LeftSemi, RightOuter}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.{SortExec, SparkPlan}
import org.apache.spark.sql.execution.aggregate.{BaseAggregateExec, SortAggregateExec}
import org.apache.spark.sql.execution.datasources.LogicalRelation
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation
import org.apache.spark.sql.execution.exchange.Exchange
import org.apache.spark.sql.execution.joins.SortMergeJoinExec
import org.apache.spark.sql.types.LongType

import dev.bellows.serde.CanThrow

/**
 * Finds the errors that Spark's plan may never reach, so that no rewrite exposes them.
 *
 * Spark streams rows, and its generated code computes a column at its first use. An expression that
 * would throw on some row is therefore harmless if that row is dropped first, or is never pulled.
 */
private[bellows] object ErrorVisibility extends PredicateHelper {

  /**
   * Whether a join above `input` may be hiding an error in `input`. A join can do so by dropping a
   * row before one of its columns is computed, or by never reading the input's rows, as when it
   * finds that its other side is empty.
   *
   * @param isStreamed
   *   false for a table so small that Spark broadcasts it. Spark then evaluates the table's filter
   *   on every row, so no error in that filter is hidden.
   */
  def mayBeHidden(input: LogicalPlan, isStreamed: LogicalPlan => Boolean): Boolean = {
    def lazilyEvaluated(plan: LogicalPlan): Seq[Expression] = plan match {
      // Nothing is lazy below a sort, window or shuffle, which reads every column of its input.
      case _: LeafNode | _: Sort | _: Window | ShufflingRepartition() => Nil
      // An aggregate consumes all of its input, so only its result expressions are lazy.
      case aggregate: Aggregate =>
        aggregate.aggregateExpressions.map(_.transformDown { case call: AggregateExpression =>
          call.resultAttribute
        })
      case Filter(_, table @ (_: LogicalRelation | _: DataSourceV2Relation))
          if !isStreamed(table) =>
        Nil
      case _ => evaluatedBy(plan) ++ plan.children.flatMap(lazilyEvaluated)
    }
    CanThrow(lazilyEvaluated(input), input.conf)
  }

  /**
   * The expressions that a node evaluates on its input rows. A filter's conjuncts with subqueries
   * are left out, because a subquery runs as a separate plan or becomes a join.
   */
  private def evaluatedBy(plan: LogicalPlan): Seq[Expression] = plan match {
    case Filter(condition, _) =>
      splitConjunctivePredicates(condition).filterNot(SubqueryExpression.hasSubquery)
    case generate: Generate => generate.generator.children
    case _ => plan.expressions
  }

  /** Whether Spark's operator reads all of its input before it outputs its first row. */
  def isBlocking(node: SparkPlan): Boolean = node match {
    case _: SortAggregateExec => false
    case _: SortExec | _: Exchange | _: BaseAggregateExec => true
    case _ => false
  }

  /** Whether Spark's sort-merge join stops reading `side` once its other side has ended. */
  def mayStopReading(join: SortMergeJoinExec, side: SparkPlan): Boolean = join.joinType match {
    case _: InnerLike | LeftSemi => true
    case FullOuter => false
    // A left outer, left anti or existence join reads all of its left side, and a right outer join
    // reads all of its right side.
    case other => side eq (if (other == RightOuter) join.left else join.right)
  }

  /**
   * Whether `node` can throw partway through its output, so that a consumer which stops early may
   * avoid the error.
   */
  def dependsOnRowsPulled(node: SparkPlan): Boolean = {
    val throwsItself = node match {
      // A sort aggregate computes one group at a time, so even its updates are lazy. A sum of longs
      // can overflow.
      case aggregate: SortAggregateExec =>
        val functions = aggregate.aggregateExpressions.map(_.aggregateFunction)
        functions.exists(function => function.isInstanceOf[Sum] && function.dataType == LongType) ||
        CanThrow(functions.flatMap(_.children) ++ aggregate.resultExpressions, node.conf)
      case aggregate: BaseAggregateExec =>
        CanThrow(aggregate.resultExpressions, node.conf)
      // The join's keys have already been computed for every row, to sort its inputs.
      case join: SortMergeJoinExec => CanThrow(join.condition.toSeq, node.conf)
      case _ =>
        node.children.nonEmpty && !isBlocking(node) &&
        CanThrow(node.expressions.flatMap(scalarParts), node.conf)
    }
    throwsItself || !isBlocking(node) && node.children.exists(dependsOnRowsPulled)
  }

  /**
   * The parts of an expression that compute a value from one row. Sort orders, generators and
   * window functions only describe their operator, and have no value of their own.
   */
  private def scalarParts(expression: Expression): Seq[Expression] = expression match {
    case _: SortOrder | _: Generator => expression.children
    case _ if expression.exists(_.isInstanceOf[WindowExpression]) => Nil
    case _: WindowFunction => Nil
    case _ => Seq(expression)
  }
}

package dev.bellows.optimizer.stats

import java.util.IdentityHashMap

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans._
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.adaptive.LogicalQueryStage

import dev.bellows.scan.{ColumnStatistics, ScanProvider, TableStatistics}

/**
 * Estimates plans over Parquet tables and finished stages, each node once. Without table statistics
 * Spark's own estimates ignore filters, and multiply the sides of every join.
 */
private[bellows] final class Estimator extends PredicateHelper {
  private[this] val known = new IdentityHashMap[LogicalPlan, Option[Estimate]]

  def apply(plan: LogicalPlan): Option[Estimate] = {
    if (!known.containsKey(plan)) known.put(plan, estimate(plan))
    known.get(plan)
  }

  /** Spark's estimate serves for other sources, and is exact for a stage that has run. */
  def bytes(plan: LogicalPlan): Double = bytes(plan, plan.output)

  /** The same of some of a plan's columns. A stage is measured only as a whole. */
  def bytes(plan: LogicalPlan, columns: Seq[Attribute]): Double = plan match {
    case MaterializedStage(stage) => stage.stats.sizeInBytes.toDouble
    case _ => apply(plan).fold(plan.stats.sizeInBytes.toDouble)(_.bytes(columns))
  }

  private def estimate(plan: LogicalPlan): Option[Estimate] = plan match {

    case stage: LogicalQueryStage =>
      val guess = apply(stage.logicalPlan)
      MaterializedStage.unapply(stage).flatMap(_.stats.rowCount).fold(guess) { rows =>
        Some(Estimate(rows.toDouble, guess.fold(Map.empty[ExprId, ColumnStatistics])(_.columns)))
      }
    case Table(statistics) => ofTable(statistics, Nil)
    case Filter(condition, Table(statistics)) =>
      val (partitionFilters, others) =
        splitConjunctivePredicates(condition).partition(statistics.isPartitionFilter)
      ofTable(statistics, partitionFilters).map(filtered(_, others))
    case Filter(condition, child) =>
      apply(child).map(filtered(_, splitConjunctivePredicates(condition)))
    case Project(columns, child) => apply(child).map(projected(_, columns))
    case node: Aggregate =>
      apply(node.child).map(input =>
        projected(
          input.copy(rows = input.groups(node.groupingExpressions)),
          node.aggregateExpressions))
    case Expand(projections, _, child) =>
      apply(child).map(input => input.copy(rows = input.rows * projections.length))
    case join: Join =>
      for (left <- apply(join.left); right <- apply(join.right)) yield joined(join, left, right)
    case union: Union if union.children.forall(apply(_).isDefined) =>
      val (first, rows) = (apply(union.children.head).get, union.children.flatMap(apply))
      val columns = union.output.map(_.exprId).zip(union.children.head.output.map(first(_)))
      Some(Estimate(rows.map(_.rows).sum, columns.toMap))
    case _: Window | _: WindowGroupLimit | _: Sort | _: RepartitionOperation | _: LocalLimit =>
      apply(plan.children.head)
    case _ => plan.maxRows.map(rows => Estimate(rows.toDouble, Map.empty))
  }

  private object Table {
    def unapply(plan: LogicalPlan): Option[TableStatistics] = ScanProvider.statistics(plan)
  }

  private def ofTable(statistics: TableStatistics, partitionFilters: Seq[Expression]) =
    statistics.estimate(partitionFilters).map(table => Estimate(table.rows, table.columns))

  private def filtered(input: Estimate, conjuncts: Seq[Expression]) =
    input.copy(rows = input.rows * Selectivity(conjuncts, input))

  private def projected(input: Estimate, columns: Seq[NamedExpression]) =
    input.copy(columns = columns.map {
      case alias: Alias => alias.exprId -> input(alias.child)
      case column => column.exprId -> input(column)
    }.toMap)

  /** The pairs that each row of the left side is in, for each row of the right side. */
  private def matchRate(join: Join, left: Estimate, right: Estimate): Double = {
    val both = Estimate(left.rows * right.rows, left.columns ++ right.columns)
    def divides(a: Expression, b: Expression) =
      canEvaluate(a, join.left) && canEvaluate(b, join.right)
    def key(a: Expression, b: Expression) = (left.key(a), right.key(b))
    val conjuncts = join.condition.toSeq.flatMap(splitConjunctivePredicates)
    val keys = conjuncts.map {
      case Equality(a, b) if divides(a, b) => Some(key(a, b))
      case Equality(b, a) if divides(a, b) => Some(key(a, b))
      case _ => None
    }
    val others = conjuncts.zip(keys).collect { case (conjunct, None) => conjunct }
    Selectivity(others, both) / Estimate.pairsPerMatch(keys.flatten)
  }

  private def joined(join: Join, left: Estimate, right: Estimate): Estimate = {
    val pairs = left.rows * right.rows * matchRate(join, left, right)
    val rows = join.joinType match {
      case _: InnerLike => pairs
      case LeftSemi => pairs.min(left.rows)
      case LeftOuter => pairs.max(left.rows)
      case RightOuter => pairs.max(right.rows)
      case FullOuter => pairs.max(left.rows + right.rows)
      case _ => left.rows
    }
    Estimate(rows, left.columns ++ right.columns)
  }
}

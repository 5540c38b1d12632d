package dev.bellows.optimizer.aggregates

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.optimizer.{ColumnPruning, RewriteDistinctAggregates}
import org.apache.spark.sql.catalyst.planning.PhysicalOperation
import org.apache.spark.sql.catalyst.plans.{Cross, InnerLike}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.trees.TreePattern.{
  JOIN,
  PLAN_EXPRESSION,
  PYTHON_UDF,
  SCALAR_SUBQUERY
}
import org.apache.spark.sql.execution.datasources.v2.{DataSourceV2Relation, V2ScanRelationPushDown}

import dev.bellows.analysis.Observed
import dev.bellows.catalyst.ColumnSelection
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.UnplannedTable

/**
 * Computes several one-row aggregates in one scan, if they read the same tables and differ only in
 * their filters. The aggregates may be the sides of a join, or the scalar subqueries of one
 * operator.
 * {{{
 *   Join                          Aggregate sum(x) FILTER (WHERE p), max(y) FILTER (WHERE q)
 *     Aggregate sum(x)              Filter p OR q
 *       Filter p                      t
 *         t                 =>
 *     Aggregate max(y)
 *       Filter q
 *         t
 * }}}
 * Each filter then sees rows that it did not see before, which would be unsound if it could throw.
 * [[SharedScan]] has all the conditions for a sound and worthwhile merge.
 */
private[bellows] object MergeAggregates
    extends OptimizerRule[LogicalPlan](
      "Computes one-row aggregates of the same tables in one scan.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    // Spark has turned lateral subqueries into joins, which may have brought hidden tables here.
    val revealed = UnplannedTable.reveal(plan)
    val merged =
      Observed.transformDown(revealed, _.containsAnyPattern(JOIN, SCALAR_SUBQUERY))(!_.isExact) {
        case join: Join => mergeJoinSides(join).getOrElse(join)
        // The merged subquery appears in several expressions, and relies on Spark's subquery reuse
        // to run once.
        case node if conf.subqueryReuseEnabled => mergeSubqueries(node)
      }
    postponePushdown(resumePushdown(merged))
  }

  /**
   * Spark optimises each subquery alone and first, which would push its filters into a V2 table and
   * list the files. So a subquery that may be merged hides its table until the outer query is here.
   */
  private def postponePushdown(plan: LogicalPlan): LogicalPlan = plan match {
    case Subquery(aggregate: Aggregate, false)
        if aggregate.groupingExpressions.isEmpty &&
          !aggregate.containsAnyPattern(PLAN_EXPRESSION, PYTHON_UDF) =>
      aggregate.child match {
        case PhysicalOperation(_, _, _: DataSourceV2Relation) => UnplannedTable.hide(plan)
        case _ => plan
      }
    case _ => plan
  }

  /** Spark may have copied a subquery, as into a union's branches. The copies share one listing. */
  private def resumePushdown(plan: LogicalPlan): LogicalPlan = {
    val pushed = mutable.Map.empty[LogicalPlan, LogicalPlan]
    plan.transformAllExpressionsWithPruning(_.containsPattern(PLAN_EXPRESSION)) {
      case subquery: SubqueryExpression if subquery.plan.exists(_.isInstanceOf[UnplannedTable]) =>
        val hidden = subquery.plan
        subquery.withNewPlan(
          pushed.getOrElseUpdate(hidden, V2ScanRelationPushDown(UnplannedTable.reveal(hidden))))
    }
  }

  private def mergeJoinSides(join: Join): Option[LogicalPlan] = for {
    (sides, conditions) <- oneRowSides(join)
    merged = SharedScan.merge(sides, conf) if merged.nonEmpty
  } yield {
    val unmerged = sides.indices.diff(merged.flatMap(_.members)).map(sides)
    val joined = (merged.map(group => ColumnPruning(group.aggregate)) ++ unmerged)
      .reduce[LogicalPlan](Join(_, _, Cross, None, JoinHint.NONE))
    Project(join.output, conditions.foldLeft(joined)((rows, condition) => Filter(condition, rows)))
  }

  /**
   * If `plan` is only inner joins of one-row aggregates, returns those aggregates and the joins'
   * conditions, from the bottom up.
   */
  private def oneRowSides(plan: LogicalPlan): Option[(Seq[Aggregate], Seq[Expression])] =
    plan match {
      case aggregate: Aggregate if aggregate.groupingExpressions.isEmpty =>
        Some((Seq(aggregate), Nil))
      case ColumnSelection(child) =>
        oneRowSides(child)
      case Join(left, right, _: InnerLike, condition, _) =>
        for {
          (leftSides, leftConditions) <- oneRowSides(left)
          (rightSides, rightConditions) <- oneRowSides(right)
        } yield (leftSides ++ rightSides, leftConditions ++ rightConditions ++ condition)
      case _ => None
    }

  /** Replaces each mergeable scalar subquery by one field of a subquery that returns a struct. */
  private def mergeSubqueries(node: LogicalPlan): LogicalPlan = {
    val subqueries = node.expressions.flatMap(_.collect {
      case subquery: ScalarSubquery if !subquery.isCorrelated => subquery.plan
    })
    val aggregates = subqueries.collect {
      case aggregate: Aggregate if aggregate.groupingExpressions.isEmpty => aggregate
    }.distinct
    val unpushed =
      aggregates.map(aggregate => aggregate.copy(child = UnplannedTable.reveal(aggregate.child)))
    val fields = SharedScan
      .merge(unpushed, conf)
      .flatMap { merged =>
        val packed =
          Alias(CreateStruct(merged.aggregate.aggregateExpressions.map(withoutAlias)), "merged")()
        // Spark has already optimised the subqueries and will not do so again, so the rules that
        // the merged plan needs are applied here.
        val plan = RewriteDistinctAggregates(
          ColumnPruning(merged.aggregate.copy(aggregateExpressions = Seq(packed))))
        val subquery = ScalarSubquery(V2ScanRelationPushDown(plan))
        merged.members.zipWithIndex.map { case (member, field) =>
          (aggregates(member): LogicalPlan) -> GetStructField(subquery, field)
        }
      }
      .toMap
    if (fields.isEmpty) node
    else
      node.transformExpressionsUp { case subquery: ScalarSubquery =>
        fields.getOrElse(subquery.plan, subquery)
      }
  }

  private def withoutAlias(column: NamedExpression): Expression = column match {
    case Alias(value, _) => value
    case other => other
  }
}

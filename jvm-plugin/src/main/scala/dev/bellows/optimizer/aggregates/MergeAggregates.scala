package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.optimizer.{ColumnPruning, RewriteDistinctAggregates}
import org.apache.spark.sql.catalyst.plans.{Cross, InnerLike}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.trees.TreePattern.{JOIN, SCALAR_SUBQUERY}

import dev.bellows.analysis.Observed
import dev.bellows.catalyst.ColumnSelection
import dev.bellows.optimizer.OptimizerRule

/**
 * Computes one-row aggregates that differ in their filters in one scan. They may be the sides of a
 * join, or the scalar subqueries of one operator.
 * {{{
 *   Join(Aggregate(sum(x)) <- Filter(p) <- t, Aggregate(max(y)) <- Filter(q) <- t)
 *     =>  Aggregate(sum(x) FILTER (WHERE p), max(y) FILTER (WHERE q)) <- Filter(p OR q) <- t
 * }}}
 * [[SharedScan]] says when that is unsound, or would be slower.
 */
private[bellows] object MergeAggregates
    extends OptimizerRule[LogicalPlan](
      "Computes one-row aggregates of the same tables in one scan.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan =
    Observed.transformDown(plan, _.containsAnyPattern(JOIN, SCALAR_SUBQUERY))(!_.isExact) {
      case join: Join => ofJoin(join).getOrElse(join)
      // The subqueries become one that several expressions hold, and Spark's reuse runs it once.
      case node if conf.subqueryReuseEnabled => ofSubqueries(node)
    }

  private def ofJoin(join: Join): Option[LogicalPlan] = for {
    (sides, conditions) <- oneRowSides(join)
    merged = SharedScan.merge(sides, conf) if merged.nonEmpty
  } yield {
    val alone = sides.indices.diff(merged.flatMap(_.members)).map(sides)
    val joined = (merged.map(each => ColumnPruning(each.aggregate)) ++ alone)
      .reduce[LogicalPlan](Join(_, _, Cross, None, JoinHint.NONE))
    Project(join.output, conditions.foldLeft(joined)((rows, condition) => Filter(condition, rows)))
  }

  /** The aggregates under inner joins of nothing else, and the joins' conditions from the bottom up. */
  private def oneRowSides(plan: LogicalPlan): Option[(Seq[Aggregate], Seq[Expression])] =
    plan match {
      case aggregate: Aggregate if aggregate.groupingExpressions.isEmpty =>
        Some((Seq(aggregate), Nil))
      case ColumnSelection(child) =>
        oneRowSides(child)
      case Join(left, right, _: InnerLike, condition, _) =>
        for (l <- oneRowSides(left); r <- oneRowSides(right))
          yield (l._1 ++ r._1, l._2 ++ r._2 ++ condition)
      case _ => None
    }

  private def ofSubqueries(node: LogicalPlan): LogicalPlan = {
    val subqueries = node.expressions.flatMap(_.collect {
      case subquery: ScalarSubquery if !subquery.isCorrelated => subquery.plan
    })
    val aggregates = subqueries.collect {
      case aggregate: Aggregate if aggregate.groupingExpressions.isEmpty => aggregate
    }.distinct
    val fields = SharedScan
      .merge(aggregates, conf)
      .flatMap { merged =>
        val packed =
          Alias(CreateStruct(merged.aggregate.aggregateExpressions.map(unnamed)), "merged")()
        // Spark has already optimised a subquery, and does not come back to it.
        val plan = RewriteDistinctAggregates(
          ColumnPruning(merged.aggregate.copy(aggregateExpressions = Seq(packed))))
        val subquery = ScalarSubquery(plan)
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

  private def unnamed(column: NamedExpression): Expression = column match {
    case Alias(value, _) => value
    case other => other
  }
}

package dev.bellows.convert

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.InnerLike
import org.apache.spark.sql.execution.{FilterExec, ProjectExec, SparkPlan}
import org.apache.spark.sql.execution.joins.SortMergeJoinExec

import dev.bellows.analysis.{ErrorVisibility, MarkObserved}
import dev.bellows.serde.CanThrow

/**
 * Moves a condition that can throw into the sort-merge join above it, if no sort lies between them.
 * {{{
 *   SortMergeJoin(SortMergeJoin(a, b, a.x / b.y > 1), c)
 *     =>  SortMergeJoin(SortMergeJoin(a, b), c, a.x / b.y > 1)
 * }}}
 * Spark stops reading such a side when the other ends, and so never tests its later rows. A hash join
 * reads them all. Spark has tested every row that finds a match, so those are safe to test.
 */
private[convert] object PostponeConditions extends PredicateHelper {

  /** A plan that no longer applies `conditions`, and yields the columns that they read. */
  private final case class Unfiltered(plan: SparkPlan, conditions: Seq[Expression])

  def apply(plan: SparkPlan): SparkPlan = plan.transformUp {
    case join: SortMergeJoinExec if mayChange(join) =>
      val sides = join.children.map { side =>
        if (ErrorVisibility.mayStopReading(join, side)) unfiltered(side) else Unfiltered(side, Nil)
      }
      sides.flatMap(_.conditions) match {
        case Seq() => join
        case moved =>
          // A null has dropped the row, where AND would go on to its right side.
          val tests = moved.map(test => Coalesce(Seq(test, Literal(false)))) ++ join.condition
          val merged = join.copy(
            condition = tests.reduceOption(And),
            left = sides.head.plan,
            right = sides.last.plan)
          merged.copyTagsFrom(join)
          ProjectExec(join.output, merged)
      }
  }

  private def mayChange(join: SortMergeJoinExec) = {
    val observed = MarkObserved.of(join)
    !observed.isExact && !observed.rowCount && join.expressions.forall(_.deterministic)
  }

  private def unfiltered(node: SparkPlan): Unfiltered = {
    def divided(condition: Expression) =
      splitConjunctivePredicates(condition).partition(one => CanThrow(Seq(one), node.conf))

    node match {
      case _ if !node.expressions.forall(_.deterministic) => Unfiltered(node, Nil)
      // A computed column would come to see the rows that the conditions dropped.
      case ProjectExec(columns, child) if !CanThrow(columns, node.conf) =>
        val below = unfiltered(child)
        val added = AttributeSet(below.conditions) -- node.output
        if (below.conditions.isEmpty) Unfiltered(node, Nil)
        else below.copy(plan = ProjectExec(columns ++ added.toSeq, below.plan))
      case FilterExec(condition, child) =>
        val (below, (risky, safe)) = (unfiltered(child), divided(condition))
        if (below.conditions.isEmpty && risky.isEmpty) Unfiltered(node, Nil)
        else {
          val kept = safe.reduceOption(And).fold(below.plan)(FilterExec(_, below.plan))
          Unfiltered(kept, below.conditions ++ risky)
        }
      case join: SortMergeJoinExec if join.joinType.isInstanceOf[InnerLike] =>
        join.condition.map(divided).filter(_._1.nonEmpty).fold(Unfiltered(node, Nil)) {
          case (risky, safe) =>
            val kept = join.copy(condition = safe.reduceOption(And))
            kept.copyTagsFrom(join)
            Unfiltered(kept, risky)
        }
      case _ => Unfiltered(node, Nil)
    }
  }
}

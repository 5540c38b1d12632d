package dev.bellows.convert

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.InnerLike
import org.apache.spark.sql.execution.{FilterExec, ProjectExec, SparkPlan}
import org.apache.spark.sql.execution.joins.SortMergeJoinExec

import dev.bellows.analysis.{ErrorVisibility, MarkObserved}
import dev.bellows.serde.CanThrow

/**
 * Moves a condition that can throw up into the sort-merge join above it, if no sort lies between
 * them.
 * {{{
 *   SortMergeJoin                            SortMergeJoin a.x / b.y > 1
 *     SortMergeJoin a.x / b.y > 1              SortMergeJoin
 *       a                              =>        a
 *       b                                        b
 *     c                                        c
 * }}}
 * Spark's sort-merge join stops reading one side when the other ends, so Spark never evaluates the
 * condition on the remaining rows. The native hash join reads every row, and could throw on one of
 * them. After the move, the condition sees only rows with a match, all of which Spark evaluates
 * too.
 *
 * The move would be unsound past a non-deterministic expression or a column that can throw, because
 * either would see the rows that the condition used to drop.
 */
private[convert] object PostponeConditions extends PredicateHelper {

  /** A plan that no longer applies `conditions`, and that outputs the columns which they read. */
  private final case class Unfiltered(plan: SparkPlan, conditions: Seq[Expression])

  def apply(plan: SparkPlan): SparkPlan = plan.transformUp {
    case join: SortMergeJoinExec if mayChange(join) =>
      val sides = join.children.map { side =>
        if (ErrorVisibility.mayStopReading(join, side)) withoutThrowingConditions(side)
        else Unfiltered(side, Nil)
      }
      sides.flatMap(_.conditions) match {
        case Seq() => join
        case moved =>
          // A condition that is null used to drop the row. `AND` evaluates its right side after a
          // null, so the null is turned into false.
          val conjuncts =
            moved.map(conjunct => Coalesce(Seq(conjunct, Literal(false)))) ++ join.condition
          val merged = join.copy(
            condition = conjuncts.reduceOption(And),
            left = sides.head.plan,
            right = sides.last.plan)
          merged.copyTagsFrom(join)
          ProjectExec(join.output, merged)
      }
  }

  private def mayChange(join: SortMergeJoinExec) = {
    val observed = MarkObserved.lookup(join)
    !observed.isExact && !observed.isRowCountObserved && join.expressions.forall(_.deterministic)
  }

  /** Removes the conditions that can throw from the top of one side of a join. */
  private def withoutThrowingConditions(node: SparkPlan): Unfiltered = {
    def throwingAndSafe(condition: Expression) =
      splitConjunctivePredicates(condition).partition(conjunct =>
        CanThrow(Seq(conjunct), node.conf))

    node match {
      case _ if !node.expressions.forall(_.deterministic) => Unfiltered(node, Nil)
      // A projection that can throw must not see the rows that the conditions used to drop.
      case ProjectExec(columns, child) if !CanThrow(columns, node.conf) =>
        val below = withoutThrowingConditions(child)
        val neededColumns = AttributeSet(below.conditions) -- node.output
        if (below.conditions.isEmpty) Unfiltered(node, Nil)
        else below.copy(plan = ProjectExec(columns ++ neededColumns.toSeq, below.plan))
      case FilterExec(condition, child) =>
        val below = withoutThrowingConditions(child)
        val (throwing, safe) = throwingAndSafe(condition)
        if (below.conditions.isEmpty && throwing.isEmpty) Unfiltered(node, Nil)
        else {
          val filtered = safe.reduceOption(And).fold(below.plan)(FilterExec(_, below.plan))
          Unfiltered(filtered, below.conditions ++ throwing)
        }
      case join: SortMergeJoinExec if join.joinType.isInstanceOf[InnerLike] =>
        join.condition.map(throwingAndSafe).filter(_._1.nonEmpty).fold(Unfiltered(node, Nil)) {
          case (throwing, safe) =>
            val safeJoin = join.copy(condition = safe.reduceOption(And))
            safeJoin.copyTagsFrom(join)
            Unfiltered(safeJoin, throwing)
        }
      case _ => Unfiltered(node, Nil)
    }
  }
}

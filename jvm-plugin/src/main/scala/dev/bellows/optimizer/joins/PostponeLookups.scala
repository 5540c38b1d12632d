package dev.bellows.optimizer.joins

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.optimizer.{CollapseProject, ColumnPruning}
import org.apache.spark.sql.catalyst.plans.{LeftOuter, LeftSemiOrAnti}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.trees.TreePattern.{
  EXISTS_SUBQUERY,
  INNER_LIKE_JOIN,
  LIST_SUBQUERY
}

import dev.bellows.analysis.{ErrorVisibility, Observed}
import dev.bellows.catalyst.ColumnSelection
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.Estimator
import dev.bellows.serde.CanThrow

/**
 * Moves a lookup in a large table above the inner joins that drop most of its rows. A lookup is a
 * left, semi or anti join, or the `IN` or `EXISTS` that will become one.
 * {{{
 *   (sales LEFT JOIN returns) JOIN few days  =>  (sales JOIN few days) LEFT JOIN returns
 * }}}
 * The inner joins must read none of the lookup's columns. They come to see the rows that it dropped,
 * which is unsound if they can raise.
 */
private[bellows] object PostponeLookups
    extends OptimizerRule[LogicalPlan](
      "Moves left, semi and anti joins above the inner joins that drop most of their rows.")
    with PredicateHelper {

  private val MaxKept = 0.5

  /** A plan without its lookups, and what puts them back on any plan with those rows' columns. */
  private final case class Peeled(core: LogicalPlan, lookups: LogicalPlan => LogicalPlan)

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    val (estimator, limits) = (new Estimator, new BroadcastPolicy(conf))
    if (!limits.mayShuffle(plan)) plan
    else
      Observed.transformDown(plan, _.containsPattern(INNER_LIKE_JOIN))(_.allowsJoinChanges) {
        case run @ InnerJoins(_) if !run.isStreaming =>
          val moved = InnerJoins.inputs(run).iterator.flatMap { input =>
            peeled(input, limits).flatMap(postponed(run, input, _, estimator, limits)).iterator
          }
          if (moved.hasNext) moved.next() else run
      }
  }

  private def peeled(plan: LogicalPlan, limits: BroadcastPolicy): Option[Peeled] = {
    def over(child: LogicalPlan)(lookup: LogicalPlan => LogicalPlan) = {
      val inner = peeled(child, limits).getOrElse(Peeled(child, identity))
      Some(inner.copy(lookups = inner.lookups.andThen(lookup)))
    }
    def isLookup(conjunct: Expression) =
      conjunct.containsAnyPattern(EXISTS_SUBQUERY, LIST_SUBQUERY) && conjunct.exists {
        case subquery: SubqueryExpression => limits.mayShuffle(subquery.plan)
        case _ => false
      }
    plan match {
      case ColumnSelection(child) =>
        peeled(child, limits)
      case join @ Join(left, right, LeftOuter | LeftSemiOrAnti(_), _, JoinHint.NONE)
          if limits.mayShuffle(right) =>
        over(left)(rows => join.copy(left = rows))
      case Filter(condition, child) =>
        splitConjunctivePredicates(condition).partition(isLookup) match {
          case (Seq(), _) =>
            peeled(child, limits).map(own =>
              own.copy(lookups = own.lookups.andThen(Filter(condition, _))))
          case (lookups, Seq()) => over(child)(Filter(lookups.reduce(And), _))
          case (lookups, others) =>
            over(Filter(others.reduce(And), child))(Filter(lookups.reduce(And), _))
        }
      case _ => None
    }
  }

  private def postponed(
      run: LogicalPlan,
      input: LogicalPlan,
      peeled: Peeled,
      estimator: Estimator,
      limits: BroadcastPolicy): Option[LogicalPlan] = {
    val Peeled(core, lookups) = peeled

    /** The core, and each join above it. */
    def path(node: LogicalPlan): List[LogicalPlan] = node match {
      case _ if node eq input => List(core)
      case InnerJoins(join) =>
        (path(join.left), path(join.right)) match {
          case (below @ top :: _, _) => join.copy(left = top) :: below
          case (_, below @ top :: _) => join.copy(right = top) :: below
          case _ => Nil
        }
      case _ => Nil
    }
    val others = InnerJoins.inputs(run).filter(_ ne input)
    val conditions = InnerJoins.joins(run).flatMap(_.condition)
    val steps = path(run)
    lazy val rows = steps.flatMap(estimator(_)).map(_.rows)
    val applies = AttributeSet(conditions).intersect(input.outputSet).subsetOf(core.outputSet) &&
      rows.length == steps.length && rows.head <= MaxKept * rows.last &&
      rows.head <= 1.1 * rows.min && run.deterministic &&
      InnerJoins.areDistinct(lookups(core) +: others) &&
      !CanThrow(conditions, conf) &&
      !(core +: others).exists(ErrorVisibility.mayBeHidden(_, limits.mayShuffle))
    Shim.when(applies)(CollapseProject(ColumnPruning(Project(run.output, lookups(steps.head)))))
  }
}

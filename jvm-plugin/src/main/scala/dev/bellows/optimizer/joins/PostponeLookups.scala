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
 * left outer, semi or anti join, or an `IN` or `EXISTS` subquery that will become one.
 * {{{
 *   Join Inner                  Join LeftOuter
 *     Join LeftOuter              Join Inner
 *       sales             =>        sales
 *       returns                     Filter days
 *     Filter days                 returns
 * }}}
 * The inner joins must not read any column that the lookup adds. They must not be able to throw
 * either, because after the move they also see the rows that the lookup drops.
 */
private[bellows] object PostponeLookups
    extends OptimizerRule[LogicalPlan](
      "Moves left, semi and anti joins above the inner joins that drop most of their rows.")
    with PredicateHelper {

  /** The inner joins must keep at most this fraction of the rows. */
  private val MaxSelectivity = 0.5

  /** The top join may output at most this many times the fewest rows at any point below it. */
  private val MaxGrowth = 1.1

  /**
   * A plan with its lookups separated out.
   *
   * @param core
   *   the plan without the lookups
   * @param lookups
   *   applies the lookups again, to any plan that has the columns of `core`
   */
  private final case class SeparatedLookups(core: LogicalPlan, lookups: LogicalPlan => LogicalPlan)

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    val (estimator, policy) = (new Estimator, new BroadcastPolicy(conf))
    if (!policy.hasLargeInput(plan)) plan
    else
      Observed.transformDown(plan, _.containsPattern(INNER_LIKE_JOIN))(_.allowsJoinChanges) {
        case run @ InnerJoins(_) if !run.isStreaming =>
          val moved = InnerJoins.inputs(run).iterator.flatMap { input =>
            separateLookups(input, policy)
              .flatMap(postponeLookups(run, input, _, estimator, policy))
              .iterator
          }
          if (moved.hasNext) moved.next() else run
      }
  }

  /** Separates the lookups at the top of `plan`, or returns `None` if it has none. */
  private def separateLookups(
      plan: LogicalPlan,
      policy: BroadcastPolicy): Option[SeparatedLookups] = {
    def withLookup(child: LogicalPlan)(lookup: LogicalPlan => LogicalPlan) = {
      val inner = separateLookups(child, policy).getOrElse(SeparatedLookups(child, identity))
      Some(inner.copy(lookups = inner.lookups.andThen(lookup)))
    }
    def isLookup(conjunct: Expression) =
      conjunct.containsAnyPattern(EXISTS_SUBQUERY, LIST_SUBQUERY) && conjunct.exists {
        case subquery: SubqueryExpression => policy.hasLargeInput(subquery.plan)
        case _ => false
      }
    plan match {
      case ColumnSelection(child) =>
        separateLookups(child, policy)
      case join @ Join(left, right, LeftOuter | LeftSemiOrAnti(_), _, JoinHint.NONE)
          if policy.hasLargeInput(right) =>
        withLookup(left)(rows => join.copy(left = rows))
      case Filter(condition, child) =>
        splitConjunctivePredicates(condition).partition(isLookup) match {
          case (Seq(), _) =>
            separateLookups(child, policy).map(inner =>
              inner.copy(lookups = inner.lookups.andThen(Filter(condition, _))))
          case (lookups, Seq()) => withLookup(child)(Filter(lookups.reduce(And), _))
          case (lookups, others) =>
            withLookup(Filter(others.reduce(And), child))(Filter(lookups.reduce(And), _))
        }
      case _ => None
    }
  }

  /** Moves the lookups of one `input` above the whole `run`, if that is sound and worthwhile. */
  private def postponeLookups(
      run: LogicalPlan,
      input: LogicalPlan,
      separated: SeparatedLookups,
      estimator: Estimator,
      policy: BroadcastPolicy): Option[LogicalPlan] = {
    val SeparatedLookups(core, lookups) = separated

    /** The joins above `input` from the top down, rebuilt over `core`, and then `core` itself. */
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
    // `rows.head` is the output of the top join, and `rows.last` is the output of `core`.
    lazy val rows = steps.flatMap(estimator(_)).map(_.rows)
    val applies = AttributeSet(conditions).intersect(input.outputSet).subsetOf(core.outputSet) &&
      rows.length == steps.length && rows.head <= MaxSelectivity * rows.last &&
      rows.head <= MaxGrowth * rows.min && run.deterministic &&
      InnerJoins.haveDisjointColumns(lookups(core) +: others) &&
      !CanThrow(conditions, conf) &&
      !(core +: others).exists(ErrorVisibility.mayBeHidden(_, policy.hasLargeInput))
    Shim.when(applies)(CollapseProject(ColumnPruning(Project(run.output, lookups(steps.head)))))
  }
}

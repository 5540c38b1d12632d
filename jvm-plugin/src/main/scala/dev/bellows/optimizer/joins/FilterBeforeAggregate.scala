package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.expressions.{Expression, SubqueryExpression}
import org.apache.spark.sql.catalyst.planning.ExtractEquiJoinKeys
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.trees.TreePattern.AGGREGATE

import dev.bellows.analysis.ErrorVisibility
import dev.bellows.execution.BellowsBroadcastExchangeExec
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.{Estimator, SizeBound}
import dev.bellows.serde.CanThrow

/**
 * Keeps an aggregate from computing groups that a join above it would drop. A small, filtered table
 * on the join's other side is read a second time, and its keys filter the aggregate's input.
 * {{{
 *   Join on item                    Join on item
 *     Filter items                    Filter items
 *     Aggregate by item      =>       Aggregate by item
 *       sales                           Join LeftSemi, rightHint=(strategy=broadcast)
 *                                         sales
 *                                         Filter items
 * }}}
 * Spark turns a correlated subquery with an aggregate into such a join. The rule would be unsound
 * if the two reads could see different rows, or if the added broadcast could fail.
 */
private[bellows] object FilterBeforeAggregate
    extends OptimizerRule[LogicalPlan](
      "Drops an aggregate's input rows whose groups a join with a small table would drop.") {

  /**
   * The filter must keep less than this fraction of the rows. The limit is low because a filtered
   * aggregate can no longer share its shuffle with an equal one elsewhere in the query.
   */
  private val MaxMatchedFraction = 0.05

  override protected def rewrite(plan: LogicalPlan): LogicalPlan =
    if (!plan.containsPattern(AGGREGATE)) plan
    else {
      val (estimator, policy) = (new Estimator, new BroadcastPolicy(conf))
      policy.transformJoins(plan) {
        case join @ ExtractEquiJoinKeys(kind, leftKeys, rightKeys, _, _, left, right, hint)
            if join.containsPattern(AGGREGATE) && !AsymmetricJoin.isHinted(hint) =>
          val filter = new SideFilter(estimator, policy)
          def side(isLeft: Boolean, unchanged: LogicalPlan, filtered: => Option[LogicalPlan]) =
            if (KeyFilter.dropsUnmatched(kind, isLeft)) filtered.getOrElse(unchanged) else unchanged
          join.withNewChildren(
            Seq(
              side(isLeft = true, left, filter(left, leftKeys, right, rightKeys)),
              side(isLeft = false, right, filter(right, rightKeys, left, leftKeys))))
      }
    }

  private final class SideFilter(estimator: Estimator, policy: BroadcastPolicy) {

    /** Filters an aggregate in `side` by the first join key that is selective enough. */
    def apply(
        side: LogicalPlan,
        sideKeys: Seq[Expression],
        other: LogicalPlan,
        otherKeys: Seq[Expression]): Option[LogicalPlan] = {
      val (sourceKeys, filteredKeys) = KeyFilter.usableKeys(otherKeys, sideKeys)
      val candidates = for {
        (sourceKey, key) <- sourceKeys.zip(filteredKeys).iterator if side.containsPattern(AGGREGATE)
        site @ FilterSite(input, inputKeys, _) = KeyFilter.lowestSite(side, Seq(key))
        if isBelowAggregate(input, side) && policy.hasLargeInput(input)
        // Spark removes a sort below a join, although the aggregate may rely on its order.
        if !input.exists(_.isInstanceOf[Sort])
        source <- KeyFilter.sources(other, Seq(sourceKey)).iterator
        table <- SizeBound.source(source.plan).iterator
        if isWorthIt(source, table, input, inputKeys) && isSafe(source, table)
        if !CanThrow(Seq(sourceKey, key), conf) && !couldAddError(input)
      } yield {
        table.setTagValue(BellowsBroadcastExchangeExec.AddedByRule, ())
        site.filteredBy(source)
      }
      candidates.find(_ => true)
    }

    private def isBelowAggregate(input: LogicalPlan, side: LogicalPlan) = side.exists {
      case aggregate: Aggregate => aggregate.child.exists(_ eq input)
      case _ => false
    }

    /** Whether the semi join could compute a column that throws, for a row that Spark drops. */
    private def couldAddError(input: LogicalPlan) =
      ErrorVisibility.mayBeHidden(input, policy.hasLargeInput)

    private def isWorthIt(
        source: KeySource,
        table: LogicalPlan,
        input: LogicalPlan,
        inputKeys: Seq[Expression]) =
      estimator
        .matchedFraction(source.plan, source.keys, input, inputKeys)
        .exists(_ < MaxMatchedFraction) &&
        estimator(table).exists(whole =>
          policy.isWorthBroadcasting(
            whole.rows,
            KeyFilter.bytes(whole.rows, source.keys),
            estimator.bytes(input)))

    private def isSafe(source: KeySource, table: LogicalPlan) = {
      val expressions = source.plan.flatMap(node => if (node eq table) Nil else node.expressions)
      source.plan.deterministic && !expressions.exists(SubqueryExpression.hasSubquery) &&
      !CanThrow(expressions, conf) &&
      SizeBound(table, Nil).exists(bound =>
        policy.fits(bound.rows, KeyFilter.bytes(bound.rows, source.keys)))
    }
  }
}

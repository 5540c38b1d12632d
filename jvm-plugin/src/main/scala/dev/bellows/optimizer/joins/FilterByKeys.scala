package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.{InnerLike, LeftSemi}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.catalyst.trees.TreePattern.JOIN
import org.apache.spark.sql.execution.adaptive.{LogicalQueryStage, ShuffleQueryStageExec}

import dev.bellows.analysis.{ErrorVisibility, Repeatable}
import dev.bellows.catalyst.EqualValues
import dev.bellows.execution.BellowsBroadcastExchangeExec
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.{Estimator, MaterializedStage}
import dev.bellows.serde.CanThrow

/**
 * Semi-join reduction: broadcasts the keys of a side that has been shuffled, and uses them to drop
 * the other side's unmatched rows before they are shuffled too. This helps where the small side
 * itself cannot be broadcast.
 * {{{
 *   Join LeftOuter                Join LeftOuter
 *     LogicalQueryStage             LogicalQueryStage
 *     returns               =>      Join LeftSemi, rightHint=(strategy=broadcast)
 *                                     returns
 *                                     Project keys
 *                                       LogicalQueryStage
 * }}}
 * The stage is read twice, which would be unsound if recomputing it could give different rows.
 */
private[bellows] object FilterByKeys
    extends OptimizerRule[LogicalPlan](
      "Uses the keys of a join's finished small side to drop the large side's rows before their shuffle.") {

  /** Marks a join that has its filter, as AQE runs this rule again after every stage. */
  private val Filtered = TreeNodeTag[Unit]("bellows.filtered")

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    val (estimator, policy) = (new Estimator, new BroadcastPolicy(conf))
    policy.transformJoins(plan) {
      case join: Join if join.getTagValue(Filtered).isEmpty =>
        AsymmetricJoin(join, estimator, policy).flatMap(withKeyFilter(_, policy)).getOrElse(join)
    }
  }

  private def withKeyFilter(sides: AsymmetricJoin, policy: BroadcastPolicy): Option[Join] = for {
    stage <- Some(sides.small).collect {
      case MaterializedStage(stage @ LogicalQueryStage(logical, _: ShuffleQueryStageExec))
          if Repeatable.withoutSorting(logical) =>
        stage
    }
    rows <- stage.stats.rowCount.map(_.toDouble)
    (smallKeys, largeKeys) = sides.smallKeys
      .zip(sides.largeKeys)
      .filter { case (smallKey, _) => isFixedWidth(smallKey) }
      .unzip
    if smallKeys.nonEmpty && sides.canFilter && !CanThrow(smallKeys ++ largeKeys, conf)
    // A row of keys is an 8-byte null bitmap, and 8 bytes for each key.
    if policy.isWorthBroadcasting(rows, rows * 8 * (1 + smallKeys.length), sides.largeBytes)
  } yield {
    // Spark's plan has no broadcast here, so this one must not time out.
    stage.setTagValue(BellowsBroadcastExchangeExec.AddedByRule, ())
    val keys = Project(smallKeys.map(Alias(_, "key")()), stage)
    // Lower in the plan, the semi join could compute a column that throws, for a row that one of
    // the side's own joins would have dropped.
    val large =
      if (ErrorVisibility.mayBeHidden(sides.large, policy.hasLargeInput))
        semiJoin(sides.large, largeKeys, keys)
      else pushDownSemiJoin(sides.large, largeKeys, keys)
    val join =
      if (sides.isSmallLeft) sides.join.copy(right = large) else sides.join.copy(left = large)
    join.copyTagsFrom(sides.join)
    join.setTagValue(Filtered, ())
    join
  }

  /**
   * Only fixed-width keys are broadcast, as the size of strings is unknown until they are
   * collected.
   */
  private def isFixedWidth(key: Expression) =
    EqualValues.areIdentical(key.dataType) && UnsafeRow.isFixedLength(key.dataType)

  /**
   * Adds the semi join as low in `plan` as it can go. It moves below an operator only if dropping
   * rows there does not change the rows that remain. `values` are the large side's join keys in
   * terms of `plan`, and `keys` outputs the small side's.
   */
  private def pushDownSemiJoin(
      plan: LogicalPlan,
      values: Seq[Expression],
      keys: Project): LogicalPlan = {
    val columns = AttributeSet(values)
    def pushInto(child: LogicalPlan) =
      plan.mapChildren(node => if (node eq child) pushDownSemiJoin(node, values, keys) else node)
    def canPushInto(child: LogicalPlan) =
      columns.subsetOf(child.outputSet) && !child.isInstanceOf[LogicalQueryStage]
    def hasJoinOrAggregate = plan.containsPattern(JOIN) || plan.exists(_.isInstanceOf[Aggregate])
    plan match {
      case _ if !hasJoinOrAggregate || !plan.deterministic =>
        semiJoin(plan, values, keys)
      case Project(projectList, child) =>
        val aliases = AttributeMap(projectList.collect { case alias @ Alias(column: Attribute, _) =>
          alias.toAttribute -> column
        })
        val renamed = values.map(_.transform { case column: Attribute =>
          aliases.getOrElse(column, column)
        })
        if (AttributeSet(renamed).subsetOf(child.outputSet))
          plan.mapChildren(pushDownSemiJoin(_, renamed, keys))
        else semiJoin(plan, values, keys)
      case Filter(_, child) if canPushInto(child) => pushInto(child)
      case node: Aggregate
          if canPushInto(node.child) && columns.forall(column =>
            node.groupingExpressions.exists(_.semanticEquals(column)) && EqualValues.areIdentical(
              column.dataType)) =>
        pushInto(node.child)
      case Join(left, _, _: InnerLike | LeftSemi, _, _) if canPushInto(left) => pushInto(left)
      case Join(_, right, _: InnerLike, _, _) if canPushInto(right) => pushInto(right)
      case _ => semiJoin(plan, values, keys)
    }
  }

  private def semiJoin(plan: LogicalPlan, values: Seq[Expression], keys: Project): LogicalPlan = {
    val condition = values.zip(keys.output).map(EqualTo.tupled).reduceOption[Expression](And)
    Join(plan, keys, LeftSemi, condition, JoinHint(None, Some(HintInfo(Some(BROADCAST)))))
  }
}

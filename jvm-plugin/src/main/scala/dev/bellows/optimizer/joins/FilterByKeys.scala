package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.{InnerLike, LeftSemi}
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.catalyst.trees.TreePattern.JOIN
import org.apache.spark.sql.execution.adaptive.{LogicalQueryStage, ShuffleQueryStageExec}

import dev.bellows.analysis.{ErrorVisibility, Repeatable}
import dev.bellows.catalyst.EqualValues
import dev.bellows.optimizer.OptimizerRule
import dev.bellows.optimizer.stats.{Estimator, MaterializedStage}
import dev.bellows.serde.CanThrow

/**
 * Broadcasts the keys of a side that has been shuffled, to drop the other side's rows that have no
 * match before they are shuffled too. It serves where the side itself cannot be broadcast.
 * {{{
 *   stage LEFT JOIN returns  =>  stage LEFT JOIN (returns SEMI JOIN BROADCAST(the stage's keys))
 * }}}
 * The stage is read twice, which is unsound if computing it again could give other rows.
 */
private[bellows] object FilterByKeys
    extends OptimizerRule[LogicalPlan](
      "Drops a large side's rows before their shuffle, by the keys of the side that has run.") {

  private val Filtered = TreeNodeTag[Unit]("bellows.filtered")

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    val (estimator, limits) = (new Estimator, new BroadcastPolicy(conf))
    limits.transformJoins(plan) {
      case join: Join if join.getTagValue(Filtered).isEmpty =>
        AsymmetricJoin(join, estimator, limits).flatMap(filtered(_, limits)).getOrElse(join)
    }
  }

  private def filtered(sides: AsymmetricJoin, limits: BroadcastPolicy): Option[Join] = for {
    stage <- Some(sides.small).collect {
      case MaterializedStage(stage @ LogicalQueryStage(logical, _: ShuffleQueryStageExec))
          if Repeatable.inAnyOrder(logical) =>
        stage
    }
    rows <- stage.stats.rowCount.map(_.toDouble)
    (few, many) = sides.smallKeys.zip(sides.largeKeys).filter(key => isCompact(key._1)).unzip
    if few.nonEmpty && sides.canFilter && !CanThrow(few ++ many, conf)
    if limits.repays(rows, rows * 8 * (1 + few.length), sides.largeBytes)
  } yield {
    val keys = Project(few.map(Alias(_, "key")()), stage)
    // Further down, a column would be computed for rows that one of the side's own joins drops.
    val large =
      if (ErrorVisibility.mayBeHidden(sides.large, limits.mayShuffle)) semi(sides.large, many, keys)
      else pushed(sides.large, many, keys)
    val join =
      if (sides.isSmallLeft) sides.join.copy(right = large) else sides.join.copy(left = large)
    join.copyTagsFrom(sides.join)
    join.setTagValue(Filtered, ())
    join
  }

  /** A string's size is not known until it has been collected. */
  private def isCompact(key: Expression) =
    EqualValues.areIdentical(key.dataType) && UnsafeRow.isFixedLength(key.dataType)

  /** Puts the semi join as low as the rows that it drops have no effect on those that it keeps. */
  private def pushed(plan: LogicalPlan, values: Seq[Expression], keys: Project): LogicalPlan = {
    val columns = AttributeSet(values)
    def into(child: LogicalPlan) =
      plan.mapChildren(own => if (own eq child) pushed(own, values, keys) else own)
    def has(child: LogicalPlan) =
      columns.subsetOf(child.outputSet) && !child.isInstanceOf[LogicalQueryStage]
    plan match {
      case _
          if !plan.containsPattern(JOIN) && !plan.exists(
            _.isInstanceOf[Aggregate]) || !plan.deterministic =>
        semi(plan, values, keys)
      case Project(own, child) =>
        val aliases = AttributeMap(own.collect { case alias @ Alias(column: Attribute, _) =>
          alias.toAttribute -> column
        })
        val renamed = values.map(_.transform { case column: Attribute =>
          aliases.getOrElse(column, column)
        })
        if (AttributeSet(renamed).subsetOf(child.outputSet))
          plan.mapChildren(pushed(_, renamed, keys))
        else semi(plan, values, keys)
      case Filter(_, child) if has(child) => into(child)
      case node: Aggregate
          if has(node.child) && columns.forall(column =>
            node.groupingExpressions.exists(_.semanticEquals(column)) && EqualValues.areIdentical(
              column.dataType)) =>
        into(node.child)
      case Join(left, _, _: InnerLike | LeftSemi, _, _) if has(left) => into(left)
      case Join(_, right, _: InnerLike, _, _) if has(right) => into(right)
      case _ => semi(plan, values, keys)
    }
  }

  private def semi(plan: LogicalPlan, values: Seq[Expression], keys: Project): LogicalPlan = {
    val condition = values.zip(keys.output).map(EqualTo.tupled).reduceOption[Expression](And)
    Join(plan, keys, LeftSemi, condition, JoinHint(None, Some(HintInfo(Some(BROADCAST)))))
  }
}

package dev.bellows.optimizer.skew

import scala.annotation.tailrec

import org.apache.spark.sql.catalyst.plans.physical._
import org.apache.spark.sql.execution.{SortExec, SparkPlan}
import org.apache.spark.sql.execution.adaptive.AQEShuffleReadRule
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.exchange.{
  ENSURE_REQUIREMENTS,
  ShuffleExchangeExec,
  ShuffleOrigin,
  ValidateRequirements
}
import org.apache.spark.sql.execution.joins.ShuffledJoin
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.analysis.MarkObserved
import dev.bellows.execution.ReshuffleExec
import dev.bellows.optimizer.OptimizerRule

/**
 * Splits a join's skewed partitions into pieces, and joins each piece with the whole matching
 * partition of every other input.
 * {{{
 *   SortMergeJoin                   SortMergeJoin(skew=true)
 *     ShuffleQueryStage               AQEShuffleRead skewed
 *     HashAggregate           =>        ShuffleQueryStage
 *       ShuffleQueryStage             BellowsRepeat
 *                                       HashAggregate
 *                                         ShuffleQueryStage
 * }}}
 * If an aggregate above needs the join's partitioning, the rule shuffles its input again:
 * {{{
 *   HashAggregate by k                      HashAggregate by k
 *     HashAggregate (partial) by k    =>      BellowsReshuffle
 *       SortMergeJoin on k                      Exchange
 *                                                 HashAggregate (partial) by k
 *                                                   SortMergeJoin(skew=true) on k
 * }}}
 * The rule runs on a stage that is about to start, after Spark has split what it can and coalesced
 * the rest. AQE rejects a new plan with extra shuffles earlier than that, so the rule can add one.
 *
 * A split would be unsound if a join output the repeated side's unmatched rows, or if that side
 * could give different rows for different pieces. [[JoinTree]] checks both. Because this is an
 * `AQEShuffleReadRule`, AQE undoes a split that loses a partitioning that the result must have.
 */
private[bellows] object SplitSkewedJoins
    extends OptimizerRule[SparkPlan]("Cuts the hot partitions of shuffled joins into pieces.")
    with AQEShuffleReadRule {
  override protected def supportedShuffleOrigins: Seq[ShuffleOrigin] = Seq(ENSURE_REQUIREMENTS)

  override protected def rewrite(plan: SparkPlan): SparkPlan =
    if (conf.getConf(SQLConf.SKEW_JOIN_ENABLED)) splitAll(plan) else plan

  @tailrec private def splitAll(plan: SparkPlan): SparkPlan = {
    val splits = unsplitJoins(plan).iterator.flatMap(split(plan, _).iterator)
    if (splits.hasNext) splitAll(splits.next()) else plan
  }

  /**
   * The joins that may still be split, from the top down. Joins below a split join are left out,
   * because the split refers to their partitions by index.
   */
  private def unsplitJoins(node: SparkPlan): Seq[ShuffledJoin] = node match {
    case join: ShuffledJoin =>
      if (join.isSkewJoin) Nil else join +: join.children.flatMap(unsplitJoins)
    case _ => node.children.flatMap(unsplitJoins)
  }

  /**
   * The first plan with `join` split in which every operator has the distribution that it needs.
   */
  private def split(plan: SparkPlan, join: ShuffledJoin): Option[SparkPlan] = for {
    tree <- JoinTree.from(join)
    tasks <- SplitStageTasks.from(tree, conf) if !losesLayout(plan, join)
    withSplitJoin = (node: SparkPlan) => replaced(node, join, tree.rewritten(tasks))
    candidates = Iterator(withSplitJoin(plan)) ++ reshuffled(plan, join, tasks, withSplitJoin)
    valid <- candidates.find(ValidateRequirements.validate(_))
  } yield valid

  private def replaced(plan: SparkPlan, node: SparkPlan, replacement: SparkPlan): SparkPlan =
    plan.transformDown { case candidate if candidate eq node => replacement }

  /**
   * Whether splitting would change an observed layout. That includes a join whose partitioning let
   * Spark remove the user's repartition as redundant.
   */
  private def losesLayout(plan: SparkPlan, join: ShuffledJoin): Boolean = {
    val observed = MarkObserved.lookup(join)
    !observed.allowsJoinChanges || plan.exists(node =>
      hashPartitionings(node.outputPartitioning).exists(
        _._1.expressions.corresponds(observed.repartitionKeys)(_.semanticEquals(_))))
  }

  /** Each hash partitioning within `partitioning`, with its coalesced ranges if it has any. */
  private def hashPartitionings(
      partitioning: Partitioning): Seq[(HashPartitioning, Seq[CoalescedBoundary])] =
    partitioning match {
      case hash: HashPartitioning => Seq((hash, Nil))
      case coalesced: CoalescedHashPartitioning => Seq((coalesced.from, coalesced.partitions))
      case collection: PartitioningCollection => collection.partitionings.flatMap(hashPartitionings)
      case _ => Nil
    }

  /**
   * Candidate plans that add a shuffle for an aggregate which needs the join's partitioning. The
   * partial aggregate shrinks the hot key's rows before that shuffle. For any other parent, a
   * shuffle would only put those rows in one task again.
   */
  private def reshuffled(
      plan: SparkPlan,
      join: ShuffledJoin,
      tasks: SplitStageTasks,
      withSplitJoin: SparkPlan => SparkPlan): Iterator[SparkPlan] = {
    val parents = plan.collect { case node if (node ne join) && node.exists(_ eq join) => node }
    val isWorthIt =
      tasks.isWorthReshuffling || conf.getConf(SQLConf.ADAPTIVE_FORCE_OPTIMIZE_SKEWED_JOIN)
    val clusteredParent = parents.reverse.find(
      _.requiredChildDistribution.exists(_.isInstanceOf[ClusteredDistribution]))
    for {
      aggregate <- clusteredParent.iterator.collect {
        case aggregate: BaseAggregateExec if isWorthIt => aggregate
      }
      byJoinKeys = hashPartitionings(aggregate.child.outputPartitioning)
        .filter(_._1.references.subsetOf(aggregate.child.outputSet))
      // Hashing all the grouping keys spreads the hot key best, so that is tried first. The join's
      // own keys are tried next, in case an operator above needs them.
      byGroupingKeys = byJoinKeys.take(1).map { case (hash, ranges) =>
        // AQE's ranges leave out the partitions that were empty, which the new keys may fill. So
        // the same number of ranges is spread evenly over all the partitions.
        val edges = ranges.indices
          .map(_.toLong * hash.numPartitions / ranges.length)
          .map(_.toInt) :+ hash.numPartitions
        val even = edges.zip(edges.tail).map { case (start, end) => CoalescedBoundary(start, end) }
        (hash.copy(expressions = aggregate.requiredChildDistributionExpressions.get), even)
      }
      (hash, ranges) <- (byGroupingKeys ++ byJoinKeys).iterator
    } yield {
      val rows = ReshuffleExec(ShuffleExchangeExec(hash, withSplitJoin(aggregate.child)), ranges)
      val order = aggregate.requiredChildOrdering.head
      val sorted = if (order.isEmpty) rows else SortExec(order, global = false, rows)
      replaced(plan, aggregate, aggregate.withNewChildren(Seq(sorted)))
    }
  }
}

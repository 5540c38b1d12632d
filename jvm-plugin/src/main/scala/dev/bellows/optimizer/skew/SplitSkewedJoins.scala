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
 * Cuts a join's hot partitions into pieces, and gives each piece the whole of the matching
 * partition of every other input.
 * {{{
 *   Join(shuffle, Aggregate <- shuffle)  =>  Join(pieces <- shuffle, Repeat <- Aggregate <- shuffle)
 *   Aggregate(k) <- Join(k)              =>  Aggregate(k) <- Reshuffle <- Exchange <- Join(k) in pieces
 * }}}
 * It runs on a stage that is about to start, after Spark has split what it can and coalesced the
 * rest. An added exchange is thus inside the stage, and AQE has no cost to weigh against it.
 * [[JoinTree]] says which inputs may be cut. As an `AQEShuffleReadRule` it is undone if it loses a
 * partitioning that the query's result must have.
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

  /** From the top down. Whatever is under a split join has had its partitions numbered. */
  private def unsplitJoins(node: SparkPlan): Seq[ShuffledJoin] = node match {
    case join: ShuffledJoin =>
      if (join.isSkewJoin) Nil else join +: join.children.flatMap(unsplitJoins)
    case _ => node.children.flatMap(unsplitJoins)
  }

  private def split(plan: SparkPlan, join: ShuffledJoin): Option[SparkPlan] = for {
    tree <- JoinTree.of(join)
    tasks <- SplitStageTasks.of(tree, conf) if !losesLayout(plan, join)
    withPieces = (node: SparkPlan) => replaced(node, join, tree.rewritten(tasks))
    candidates = Iterator(withPieces(plan)) ++ reshuffled(plan, join, tasks, withPieces)
    valid <- candidates.find(ValidateRequirements.validate(_))
  } yield valid

  private def replaced(plan: SparkPlan, node: SparkPlan, by: SparkPlan): SparkPlan =
    plan.transformDown { case each if each eq node => by }

  /** Whether the join's partitions are observed, or stand in for a repartition that Spark deleted. */
  private def losesLayout(plan: SparkPlan, join: ShuffledJoin): Boolean = {
    val observed = MarkObserved.of(join)
    !observed.allowsJoinChanges || plan.exists(node =>
      hashings(node.outputPartitioning).exists(
        _._1.expressions.corresponds(observed.repartitionKeys)(_.semanticEquals(_))))
  }

  /** Each hash partitioning that rows are in, and the ranges of it that their partitions hold. */
  private def hashings(
      partitioning: Partitioning): Seq[(HashPartitioning, Seq[CoalescedBoundary])] =
    partitioning match {
      case hash: HashPartitioning => Seq((hash, Nil))
      case coalesced: CoalescedHashPartitioning => Seq((coalesced.from, coalesced.partitions))
      case collection: PartitioningCollection => collection.partitionings.flatMap(hashings)
      case _ => Nil
    }

  /**
   * Plans that shuffle again for the aggregate that needs the join's partitions. Its first phase
   * shrinks the hot key's rows. Any other parent would only have them in one task again.
   */
  private def reshuffled(
      plan: SparkPlan,
      join: ShuffledJoin,
      tasks: SplitStageTasks,
      withPieces: SparkPlan => SparkPlan): Iterator[SparkPlan] = {
    val parents = plan.collect { case node if (node ne join) && node.exists(_ eq join) => node }
    val isWorthIt = tasks.repaysShuffle || conf.getConf(SQLConf.ADAPTIVE_FORCE_OPTIMIZE_SKEWED_JOIN)
    val demanding = parents.reverse.find(
      _.requiredChildDistribution.exists(_.isInstanceOf[ClusteredDistribution]))
    for {
      aggregate <- demanding.iterator.collect {
        case aggregate: BaseAggregateExec if isWorthIt => aggregate
      }
      former = hashings(aggregate.child.outputPartitioning)
        .filter(_._1.references.subsetOf(aggregate.child.outputSet))
      // All the grouping keys spread the hot key, unless something above needs the join's.
      spread = former.take(1).map { case (hash, ranges) =>
        // AQE's ranges leave out the partitions that were empty, which other keys may fill.
        val edges = ranges.indices
          .map(_.toLong * hash.numPartitions / ranges.length)
          .map(_.toInt) :+ hash.numPartitions
        val even = edges.zip(edges.tail).map { case (start, end) => CoalescedBoundary(start, end) }
        (hash.copy(expressions = aggregate.requiredChildDistributionExpressions.get), even)
      }
      (hash, ranges) <- (spread ++ former).iterator
    } yield {
      val rows = ReshuffleExec(ShuffleExchangeExec(hash, withPieces(aggregate.child)), ranges)
      val order = aggregate.requiredChildOrdering.head
      val sorted = if (order.isEmpty) rows else SortExec(order, global = false, rows)
      replaced(plan, aggregate, aggregate.withNewChildren(Seq(sorted)))
    }
  }
}

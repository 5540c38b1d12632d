package dev.bellows.execution

import org.apache.spark.sql.catalyst.plans.physical.HashPartitioning
import org.apache.spark.sql.execution.{CoalescedPartitionSpec, FilterExec, ProjectExec, SparkPlan}
import org.apache.spark.sql.execution.adaptive.AQEShuffleReadExec
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.joins.ShuffledJoin

/**
 * Finds the joins and aggregates that may run on a few of a task's shuffle partitions at a time.
 *
 * Spark plans them for one task per partition, and AQE coalesces the partitions only afterwards. So
 * running them on fewer partitions at once changes only the order of their rows.
 */
private[execution] object Partitionwise {

  /**
   * Whether `node` and everything below it may run partition-wise, and would gain.
   *
   * @param maxDepth
   *   how many more nodes can be fused into the native plan
   */
  def applies(node: SparkPlan, maxDepth: Int): Boolean =
    hashesRows(node) && shuffleReads(node, maxDepth).map(_.map(partitionRanges).distinct).exists {
      case Seq(Some((_, ranges))) => ranges.exists(_.length > 1)
      case _ => false
    }

  /** Whether the topmost operator that does more than filter or project is a join or a final aggregate. */
  private def hashesRows(node: SparkPlan): Boolean = node match {
    case BellowsOperatorExec(_: ProjectExec | _: FilterExec, _, _) => hashesRows(node.children.head)
    case BellowsOperatorExec(aggregate: BaseAggregateExec, _, _) =>
      aggregate.requiredChildDistributionExpressions.nonEmpty
    case BellowsOperatorExec(_: ShuffledJoin, _, _) => true
    case _ => false
  }

  /** The leaves below `node`, if all of them read shuffles, and every operator may be repeated. */
  private def shuffleReads(node: SparkPlan, maxDepth: Int): Option[Seq[AQEShuffleReadExec]] =
    node match {
      case read: AQEShuffleReadExec => Some(Seq(read))
      case native: BellowsOperatorExec if maxDepth > 0 && canRepeat(native) =>
        val reads = node.children.map(shuffleReads(_, maxDepth - 1))
        if (reads.contains(None)) None else Some(reads.flatten.flatten)
      case _ => None
    }

  private def canRepeat(node: BellowsOperatorExec): Boolean =
    !node.options.keepsRowOrder && node.fields.forall(_.deterministic) && (node.original match {
      case _: ProjectExec | _: FilterExec => true
      case aggregate: BaseAggregateExec => aggregate.groupingExpressions.nonEmpty
      case join: ShuffledJoin => !join.isSkewJoin
      case _ => false
    })

  /** A native hash shuffle's partition count, and the whole partitions that each task reads. */
  private def partitionRanges(read: AQEShuffleReadExec): Option[(Int, Seq[Range])] = {
    val ranges = read.partitionSpecs.collect { case spec: CoalescedPartitionSpec =>
      spec.startReducerIndex until spec.endReducerIndex
    }
    BellowsExec.unwrap(read).collect {
      case BellowsShuffleExchangeExec(hash: HashPartitioning, _, _, _)
          if ranges.length == read.partitionSpecs.length =>
        (hash.numPartitions, ranges)
    }
  }
}

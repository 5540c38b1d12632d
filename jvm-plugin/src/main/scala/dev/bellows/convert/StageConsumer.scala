package dev.bellows.convert

import org.apache.spark.sql.catalyst.expressions.{RowNumber, SortOrder}
import org.apache.spark.sql.catalyst.plans.logical.Sort
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.aggregate.{BaseAggregateExec, SortAggregateExec}
import org.apache.spark.sql.execution.datasources.WriteFilesExec
import org.apache.spark.sql.execution.exchange._
import org.apache.spark.sql.execution.joins.{BaseJoinExec, BroadcastHashJoinExec, SortMergeJoinExec}
import org.apache.spark.sql.execution.window.{WindowExec, WindowGroupLimitExec}

import dev.bellows.analysis.{ErrorVisibility, MarkObserved}
import dev.bellows.execution.PartitionMappingExec

/**
 * How the operators above a node in its own query stage consume its rows. This refines what is
 * observed of the node's logical plan, now that Spark has chosen its operators.
 *
 * @param seesOrder
 *   false if a sort or exchange discards the order of the rows
 * @param feedsBatches
 *   whether they will want batches anyway
 * @param isLimited
 *   whether a limit may pull only some of the rows
 * @param isJoined
 *   whether a join may pull only some of the rows
 * @param stopsBeforeErrors
 *   whether Spark may stop pulling rows before it reaches one that throws
 */
private[convert] final case class StageConsumer(
    seesOrder: Boolean = true,
    feedsBatches: Boolean = false,
    isLimited: Boolean = false,
    isJoined: Boolean = false,
    stopsBeforeErrors: Boolean = false) {
  import StageConsumer._

  /** The consumer of `child`, given that this is the consumer of its parent `node`. */
  def below(node: SparkPlan, child: SparkPlan): StageConsumer = {
    val takesAll = node match {
      case _: TakeOrderedAndProjectExec => !isLimit(node)
      case _ => node.isInstanceOf[SortExec] || node.isInstanceOf[Exchange]
    }
    StageConsumer(
      seesOrder = node match {
        case _: ProjectExec | _: FilterExec | _: BaseJoinExec | _: PartitionMappingExec => seesOrder
        // A sort that Spark adds for another operator is stable, so ties show the order of its input.
        case _: SortExec => seesOrder && !node.logicalLink.exists(_.isInstanceOf[Sort])
        case _ => !takesAll && !node.isInstanceOf[TakeOrderedAndProjectExec]
      },
      feedsBatches = ConversionCost.wantsBatches(node, feedsBatches),
      isLimited = isLimit(node) || isLimited && !takesAll,
      isJoined = node.isInstanceOf[BaseJoinExec] || isJoined && !takesAll,
      stopsBeforeErrors = stopsBeforeErrors && !takesAll && !ErrorVisibility.isBlocking(node) ||
        hidesErrors(node, child)
    )
  }

  /** Whether a join or aggregate must yield its rows in the order that Spark's sort gives them. */
  def needsOrderOf(node: SparkPlan): Boolean = {
    val observed = MarkObserved.of(node)
    seesOrder && (observed.isUnderSort || observed.keepsOrder)
  }

  /** Why the native form of `node` would change something that the query can observe, if it would. */
  def objection(node: SparkPlan): Option[String] = {
    val observed = MarkObserved.of(node)
    val stopsEarly = isLimited || isJoined || isLimit(node) || node.isInstanceOf[BaseJoinExec]
    if (observed.isExact && !hasExactLayout(node))
      Some("a sample, an id or a seeded value above depends on Spark's order and placement of rows")
    else if (observed.rowCount && stopsEarly && streamsFromObserve(node))
      Some("`observe` must count only the rows that Spark would pull")
    else if (readsSortedRows(node) && (stopsBeforeErrors || node.children.exists(
        hidesErrors(node, _))))
      Some("Spark reads its rows in order, and may stop before one that throws")
    else None
  }
}

private[convert] object StageConsumer {
  private def readsSortedRows(node: SparkPlan) =
    node.isInstanceOf[SortMergeJoinExec] || node.isInstanceOf[SortAggregateExec]

  private def isLimit(node: SparkPlan) = node match {
    case top: TakeOrderedAndProjectExec =>
      SortOrder.orderingSatisfies(top.child.outputOrdering, top.sortOrder)
    case _ => node.isInstanceOf[LimitExec]
  }

  /** A limit stops early, and so does a sort-merge join on a side whose unmatched rows it drops. */
  private def hidesErrors(node: SparkPlan, child: SparkPlan): Boolean = {
    val stopsEarly = node match {
      case join: SortMergeJoinExec => ErrorVisibility.mayStopReading(join, child)
      case _ => isLimit(node)
    }
    stopsEarly && ErrorVisibility.dependsOnRowsPulled(child)
  }

  private def streamsFromObserve(node: SparkPlan): Boolean = node match {
    case _: CollectMetricsExec => true
    case _: Exchange => false
    case _ => node.children.exists(streamsFromObserve)
  }

  /** Whether the native operator puts every row in the partition and position that Spark's does. */
  private def hasExactLayout(node: SparkPlan): Boolean = node match {
    case _: FileSourceScanExec | _: RangeExec | _: FilterExec | _: ProjectExec => true
    case _: GenerateExec | _: ExpandExec | _: UnionExec | _: CoalesceExec | _: BaseLimitExec => true
    case _: BroadcastExchangeExec | _: BroadcastHashJoinExec | _: WriteFilesExec => true
    case _: WindowExec => true
    // Spark's limit on a rank also passes the first row past it, for the filter above to drop.
    case limit: WindowGroupLimitExec => limit.rankLikeFunction.isInstanceOf[RowNumber]
    case aggregate: BaseAggregateExec => aggregate.groupingExpressions.isEmpty
    // Spark's radix sort of one key is not stable if the key has nulls.
    case sort: SortExec =>
      sort.sortOrder.length > 1 || sort.sortOrder.forall(key =>
        !key.child.nullable || !SortPrefixUtils.canSortFullyWithPrefix(key))
    case shuffle: ShuffleExchangeExec => !isReadBySize(shuffle)
    case _ => false
  }

  /** AQE merges and splits partitions by their compressed sizes, which depend on the block format. */
  private def isReadBySize(shuffle: ShuffleExchangeExec): Boolean = {
    val conf = shuffle.conf
    conf.adaptiveExecutionEnabled && shuffle.outputPartitioning.numPartitions > 1 &&
    (shuffle.shuffleOrigin match {
      case REPARTITION_BY_NUM => false
      case REPARTITION_BY_COL => conf.coalesceShufflePartitionsEnabled
      case _ => true
    })
  }
}

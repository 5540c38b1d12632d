package dev.bellows.analysis

import org.apache.spark.sql.catalyst.expressions.{Ascending, RowOrdering, SortOrder}
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.adaptive.{
  AQEShuffleReadExec,
  ExchangeQueryStageExec,
  LogicalQueryStage,
  ShuffleQueryStageExec
}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.joins.{BroadcastHashJoinExec, ShuffledJoin}
import org.apache.spark.sql.execution.window.{WindowExec, WindowGroupLimitExec}
import org.apache.spark.sql.types.DoubleType

/**
 * Which parts of a stage can be made to give the same rows each time that a partition is computed.
 * A shuffle's blocks come in any order, which decides a window's ties, the last bits of a
 * floating-point sum and the value of `first(x)`, for all that Spark calls these deterministic.
 */
private[bellows] object Repeatable {
  def apply(plan: SparkPlan): Boolean = !plan.exists(!isRepeatable(_))

  /** Whether a plan gives the same rows as it is, even if every stage under it is computed again. */
  def inAnyOrder(plan: LogicalPlan): Boolean = plan.deterministic && !plan.exists {
    case stage: LogicalQueryStage => !inAnyOrder(stage.logicalPlan)
    case _: LeafNode | _: Project | _: Filter | _: Join | _: Union | _: Generate | _: Expand =>
      false
    case _: Sort | _: RepartitionOperation => false
    case aggregate: Aggregate =>
      aggregate.expressions.exists(_.exists {
        case function: AggregateFunction => !isCommutative(function) || rounds(function)
        case _ => false
      })
    case _ => true
  }

  /** The plan with its rows in one order wherever that matters, which `apply` counts on. */
  def pinned(plan: SparkPlan): SparkPlan = plan.transformUp {
    case window: WindowExec =>
      val sort = sortUnder(window).get
      window.transformDown { case node if node eq sort => inTotalOrder(sort.sortOrder, sort.child) }
    case aggregate: BaseAggregateExec if rounds(aggregate) => withSortedReads(aggregate)
  }

  private def inTotalOrder(first: Seq[SortOrder], rows: SparkPlan): SparkPlan = {
    val others = rows.output.filterNot(column => first.exists(_.child.semanticEquals(column)))
    SortExec(first ++ others.map(SortOrder(_, Ascending)), global = false, rows)
  }

  private def withSortedReads(node: SparkPlan): SparkPlan = node match {
    case _: AQEShuffleReadExec | _: ShuffleQueryStageExec => inTotalOrder(Nil, node)
    case _ => node.mapChildren(withSortedReads)
  }

  private def isRepeatable(node: SparkPlan): Boolean =
    node.expressions.forall(_.deterministic) && (node match {
      case _: ExchangeQueryStageExec | _: AQEShuffleReadExec | _: FileSourceScanExec => true
      case _: ProjectExec | _: FilterExec | _: GenerateExec | _: ExpandExec | _: SortExec => true
      case _: ShuffledJoin | _: BroadcastHashJoinExec | _: WindowGroupLimitExec => true
      case window: WindowExec => sortUnder(window).exists(isOrderable)
      case aggregate: BaseAggregateExec =>
        functions(aggregate).forall(isCommutative) &&
        (!rounds(aggregate) || aggregate.collectLeaves().forall(isOrderable))
      case _ => false
    })

  private def isOrderable(node: SparkPlan) = RowOrdering.isOrderable(node.output)

  private def sortUnder(node: SparkPlan): Option[SortExec] = node match {
    case sort: SortExec => Some(sort)
    case _: WindowExec | _: WindowGroupLimitExec | _: ProjectExec | _: FilterExec =>
      sortUnder(node.children.head)
    case _ => None
  }

  private def functions(node: BaseAggregateExec) =
    node.aggregateExpressions.map(_.aggregateFunction)

  private def isCommutative(function: AggregateFunction): Boolean = function match {
    case _: Count | _: Min | _: Max | _: BitAggregate | _: Sum | _: Average | _: CentralMomentAgg =>
      true
    case _ => false
  }

  private def rounds(node: BaseAggregateExec): Boolean = functions(node).exists(rounds)

  private def rounds(function: AggregateFunction): Boolean = function match {
    case _: Min | _: Max => false
    case _ => function.dataType == DoubleType
  }
}

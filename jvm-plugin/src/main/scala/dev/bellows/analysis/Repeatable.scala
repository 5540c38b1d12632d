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

import dev.bellows.scan.NativeScan

/**
 * Decides whether a plan outputs the same rows each time that one of its partitions is computed.
 * Rules that read an input more than once depend on this.
 *
 * Spark's `deterministic` flag is not enough, because shuffle blocks arrive in any order. That
 * order decides how a window breaks ties, the last bits of a floating-point sum and the value of
 * `first(x)`, although Spark calls all of these deterministic.
 */
private[bellows] object Repeatable {

  /** Whether part of a stage is repeatable, once [[withStableOrder]] has been applied to it. */
  def apply(plan: SparkPlan): Boolean = !plan.exists(!isRepeatable(_))

  /**
   * Whether a logical plan is repeatable with no added sorts, even if every stage below it is
   * recomputed.
   */
  def withoutSorting(plan: LogicalPlan): Boolean = plan.deterministic && !plan.exists {
    case stage: LogicalQueryStage => !withoutSorting(stage.logicalPlan)
    case _: LeafNode | _: Project | _: Filter | _: Join | _: Union | _: Generate | _: Expand =>
      false
    case _: Sort | _: RepartitionOperation => false
    case aggregate: Aggregate =>
      aggregate.expressions.exists(_.exists {
        case function: AggregateFunction => !isCommutative(function) || hasRounding(function)
        case _ => false
      })
    case _ => true
  }

  /**
   * Sorts rows into a total order wherever their order affects the result: below windows and
   * floating-point aggregates. The plan must have passed [[apply]].
   */
  def withStableOrder(plan: SparkPlan): SparkPlan = plan.transformUp {
    case window: WindowExec =>
      val sort = sortUnder(window).get
      window.transformDown { case node if node eq sort => inTotalOrder(sort.sortOrder, sort.child) }
    case aggregate: BaseAggregateExec if hasRounding(aggregate) => withSortedReads(aggregate)
  }

  /** Sorts by `leadingKeys`, and breaks ties by all the other columns. */
  private def inTotalOrder(leadingKeys: Seq[SortOrder], rows: SparkPlan): SparkPlan = {
    val others = rows.output.filterNot(column => leadingKeys.exists(_.child.semanticEquals(column)))
    SortExec(leadingKeys ++ others.map(SortOrder(_, Ascending)), global = false, rows)
  }

  private def withSortedReads(node: SparkPlan): SparkPlan = node match {
    case _: AQEShuffleReadExec | _: ShuffleQueryStageExec => inTotalOrder(Nil, node)
    case _ => node.mapChildren(withSortedReads)
  }

  private def isRepeatable(node: SparkPlan): Boolean =
    node.expressions.forall(_.deterministic) && (node match {
      case _: ExchangeQueryStageExec | _: AQEShuffleReadExec | _: FileSourceScanExec => true
      case NativeScan(_) => true
      case _: ProjectExec | _: FilterExec | _: GenerateExec | _: ExpandExec | _: SortExec => true
      case _: ShuffledJoin | _: BroadcastHashJoinExec | _: WindowGroupLimitExec => true
      case window: WindowExec => sortUnder(window).exists(isOrderable)
      case aggregate: BaseAggregateExec =>
        functions(aggregate).forall(isCommutative) &&
        (!hasRounding(aggregate) || aggregate.collectLeaves().forall(isOrderable))
      case _ => false
    })

  private def isOrderable(node: SparkPlan) = RowOrdering.isOrderable(node.output)

  /** The sort that puts a window's input in order. */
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

  private def hasRounding(node: BaseAggregateExec): Boolean =
    functions(node).exists(hasRounding)

  /** Whether a function does floating-point arithmetic, whose rounding depends on row order. */
  private def hasRounding(function: AggregateFunction): Boolean = function match {
    case _: Min | _: Max => false
    case _ => function.dataType == DoubleType
  }
}

package dev.bellows.convert

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.{Average, Sum}
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.aggregate.{BaseAggregateExec, HashAggregateExec}
import org.apache.spark.sql.execution.datasources.WriteFilesExec
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2ScanExecBase
import org.apache.spark.sql.execution.exchange.Exchange
import org.apache.spark.sql.execution.joins.{BroadcastHashJoinExec, ShuffledJoin}
import org.apache.spark.sql.execution.window.WindowExec
import org.apache.spark.sql.types.DecimalType

import dev.bellows.cache.CacheSerializer
import dev.bellows.catalyst.{ColumnSelection, StreamedSide}
import dev.bellows.execution.BellowsExec
import dev.bellows.serde.Functions

/** Whether an operator repays copying its input from Spark into batches, judged by the plan's shape. */
private[convert] object ConversionCost extends PredicateHelper {

  /** Whether a node's batches are in the library's memory. */
  def isNative(node: SparkPlan): Boolean =
    BellowsExec.unwrap(node).isDefined || CacheSerializer.isScan(node) && node.supportsColumnar

  /** `feedsBatches` says that something above it will want batches anyway. */
  def apply(node: SparkPlan, feedsBatches: Boolean): Boolean = {
    def isFree(child: SparkPlan) = isNative(child) || Shim.isEmptyRelation(child) ||
      feedsBatches && isScan(child) && child.supportsColumnar && !hasDecimals(child) &&
      !wastesCopies(node)
    node match {
      case _: UnionExec => node.children.exists(isNative)
      case _ => isHeavy(node) || node.children.forall(isFree) || isCostly(node)
    }
  }

  /** Whether a node's children feed batches, given whether it does. */
  def wantsBatches(node: SparkPlan, feedsBatches: Boolean): Boolean = node match {
    case _: ProjectExec | _: FilterExec | _: BroadcastHashJoinExec | _: ExpandExec =>
      feedsBatches && !wastesCopies(node)
    case _ => isHeavy(node)
  }

  /** It holds or moves all its rows, or Spark makes an object for each. */
  private def isHeavy(node: SparkPlan) = node match {
    case _: Exchange | _: SortExec | _: WindowExec | _: ShuffledJoin | _: WriteFilesExec => true
    case hashed: HashAggregateExec =>
      hashed.groupingExpressions.nonEmpty || hashed.aggregateExpressions
        .map(_.aggregateFunction)
        .exists {
          case total @ (_: Sum | _: Average) => total.dataType.isInstanceOf[DecimalType]
          case _ => false
        }
    case _ => node.isInstanceOf[BaseAggregateExec]
  }

  private def isScan(node: SparkPlan) =
    node.isInstanceOf[DataSourceScanExec] || node.isInstanceOf[DataSourceV2ScanExecBase]

  /** Other readers make an object for each, which Spark asks for only in the rows that it keeps. */
  private def hasDecimals(scan: SparkPlan) =
    scan.output.exists(_.dataType.isInstanceOf[DecimalType])

  /**
   * It may keep few of its rows, and they cost more to copy than to pass by: they have strings or
   * nested values, or are in a connector's own vectors, which are read a value at a time.
   */
  private def wastesCopies(node: SparkPlan) = {
    val thinned = node match {
      case FilterExec(condition, child) =>
        Shim.when(!splitConjunctivePredicates(condition).forall(_.isInstanceOf[IsNotNull]))(child)
      case join: BroadcastHashJoinExec => Some(StreamedSide(join, join.buildSide))
      case _ => None
    }
    thinned.exists(rows =>
      rows.output.exists(column => !UnsafeRow.isFixedLength(column.dataType)) ||
        rows.exists(_.isInstanceOf[DataSourceV2ScanExecBase]))
  }

  /**
   * It parses text. Its input must come straight from a scan: Spark computes a column no sooner than
   * it is used, and pulls no row beyond a limit.
   */
  private def isCostly(node: SparkPlan) = {
    def isRead(input: SparkPlan): Boolean = input match {
      case FilterExec(_, child) => isRead(child)
      case ColumnSelection(child) => isRead(child)
      case _ => isScan(input)
    }
    node.children.forall(isRead) && node.expressions.exists(_.exists {
      case _: JsonTuple => true
      case call @ (_: GetJsonObject | _: JsonToStructs | _: RLike | _: RegExpExtractBase |
          _: RegExpReplace | _: StringSplit | _: TimestampFormatterHelper) =>
        Functions.call(call).isDefined
      case _ => false
    })
  }
}

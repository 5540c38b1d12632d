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

/**
 * Decides whether running an operator natively is worth copying its input from Spark into batches.
 * The decision uses only the shape of the plan, and no statistics.
 */
private[convert] object ConversionCost extends PredicateHelper {

  /** Whether a node outputs batches that are already in the native library's memory. */
  def isNative(node: SparkPlan): Boolean =
    BellowsExec.unwrap(node).isDefined || CacheSerializer.isScan(node) && node.supportsColumnar

  /**
   * Whether `node` gains more by running natively than copying its input costs. `feedsBatches` says
   * that an operator above `node` will want batches anyway.
   */
  def isWorthConverting(node: SparkPlan, feedsBatches: Boolean): Boolean = {
    // An input costs nothing extra if it is native or empty, or if it is a columnar scan whose rows
    // would be copied further up anyway.
    def isFree(child: SparkPlan) = isNative(child) || Shim.isEmptyRelation(child) ||
      feedsBatches && isScan(child) && child.supportsColumnar && !hasDecimals(child) &&
      !wastesCopies(node)
    node match {
      case _: UnionExec => node.children.exists(isNative)
      case _ => gainsEnough(node) || node.children.forall(isFree) || parsesText(node)
    }
  }

  /** The value of `feedsBatches` for the children of `node`, given its value for `node`. */
  def wantsBatches(node: SparkPlan, feedsBatches: Boolean): Boolean = node match {
    case _: ProjectExec | _: FilterExec | _: BroadcastHashJoinExec | _: ExpandExec =>
      feedsBatches && !wastesCopies(node)
    case _ => gainsEnough(node)
  }

  /**
   * True for operators that gain enough to pay for converting rows to batches. Exchanges, sorts,
   * windows, shuffled joins, writes and grouped aggregates hold or move all of their rows. In the
   * other aggregates here, such as a decimal sum, Spark creates an object for each row.
   */
  private def gainsEnough(node: SparkPlan) = node match {
    case _: Exchange | _: SortExec | _: WindowExec | _: ShuffledJoin | _: WriteFilesExec => true
    case aggregate: HashAggregateExec =>
      aggregate.groupingExpressions.nonEmpty || aggregate.aggregateExpressions
        .map(_.aggregateFunction)
        .exists {
          case total @ (_: Sum | _: Average) => total.dataType.isInstanceOf[DecimalType]
          case _ => false
        }
    case _ => node.isInstanceOf[BaseAggregateExec]
  }

  private def isScan(node: SparkPlan) =
    node.isInstanceOf[DataSourceScanExec] || node.isInstanceOf[DataSourceV2ScanExecBase]

  /**
   * A non-native reader creates an object for each decimal that is read. Spark reads decimals only
   * from the rows that it keeps, whereas a conversion would read all of them.
   */
  private def hasDecimals(scan: SparkPlan) =
    scan.output.exists(_.dataType.isInstanceOf[DecimalType])

  /**
   * True for a filter or broadcast join that may drop most of its rows, when those rows cost more
   * to copy than for Spark to skip. Rows are costly if they have variable-width values, or if they
   * are in a connector's own vectors, which are read one value at a time.
   */
  private def wastesCopies(node: SparkPlan) = {
    val filteredInput = node match {
      case FilterExec(condition, child) =>
        Shim.when(!splitConjunctivePredicates(condition).forall(_.isInstanceOf[IsNotNull]))(child)
      case join: BroadcastHashJoinExec => Some(StreamedSide(join, join.buildSide))
      case _ => None
    }
    filteredInput.exists(rows =>
      rows.output.exists(column => !UnsafeRow.isFixedLength(column.dataType)) ||
        rows.exists(_.isInstanceOf[DataSourceV2ScanExecBase]))
  }

  /**
   * True for an operator that parses JSON or timestamps or runs a regular expression, which is slow
   * enough to pay for a conversion. The input must come straight from a scan, because elsewhere
   * Spark may do less work: it computes a column only at its first use, and pulls no row beyond a
   * limit.
   */
  private def parsesText(node: SparkPlan) = {
    def comesFromScan(input: SparkPlan): Boolean = input match {
      case FilterExec(_, child) => comesFromScan(child)
      case ColumnSelection(child) => comesFromScan(child)
      case _ => isScan(input)
    }
    node.children.forall(comesFromScan) && node.expressions.exists(_.exists {
      case _: JsonTuple => true
      case call @ (_: GetJsonObject | _: JsonToStructs | _: RLike | _: RegExpExtractBase |
          _: RegExpReplace | _: StringSplit | _: TimestampFormatterHelper) =>
        Functions.call(call).isDefined
      case _ => false
    })
  }
}

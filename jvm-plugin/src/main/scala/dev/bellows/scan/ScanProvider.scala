package dev.bellows.scan

import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.datasources.FilePartition
import org.apache.spark.sql.execution.metric.SQLMetric

import dev.bellows.proto
import dev.bellows.runtime.SplitSource

/**
 * Everything that the planner knows about one kind of table. Its counterpart in the native library
 * is a `FormatReader`. To add a file format, extend [[FileScanProvider]] and add the new provider
 * to `ScanProvider.all`.
 */
private[bellows] trait ScanProvider {

  /** The native form of a Spark scan, or `None` if this provider does not handle the table. */
  def nativeScan(node: SparkPlan): Option[NativeScan]

  /** Size information for the join rules, or `None` if this provider does not handle the table. */
  def statistics(table: LogicalPlan): Option[TableStatistics]
}

private[bellows] object ScanProvider {
  private val all: Seq[ScanProvider] = Seq(ParquetScanProvider)

  def nativeScan(node: SparkPlan): Option[NativeScan] =
    all.flatMap(_.nativeScan(node).toSeq).headOption

  def statistics(table: LogicalPlan): Option[TableStatistics] =
    all.flatMap(_.statistics(table).toSeq).headOption
}

/** One Spark scan node that the native library can read. */
private[bellows] trait NativeScan {

  /** The Spark node. It outputs the data columns, then the columns that are constant per file. */
  def node: SparkPlan

  /** The equivalent of [[node]] that `BellowsOperatorExec` wraps. It may be cheaper to prepare. */
  def prepared: SparkPlan

  /** Describes the format, columns and read options. Throws `Unsupported` to fall back to Spark. */
  def describe: proto.Scan.Builder

  /** The conditions of the filter above the scan. The scan may use them to drop rows early. */
  def filters: Seq[Expression]

  /** Whether Spark's reader would use the filters to skip data. */
  def pushesDownFilters: Boolean

  /** The metrics that Spark sets on the driver, such as the number of files. */
  def driverMetrics: Map[String, SQLMetric]

  /** Lists the files, and divides them among tasks exactly as Spark does. */
  def splits(): (SplitSource, Seq[FilePartition])
}

/** Matches a Spark scan that some provider can read natively. */
private[bellows] object NativeScan {
  def unapply(node: SparkPlan): Option[NativeScan] =
    if (node.children.isEmpty) ScanProvider.nativeScan(node) else None
}

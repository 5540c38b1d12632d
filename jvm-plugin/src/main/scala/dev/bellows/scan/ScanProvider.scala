package dev.bellows.scan

import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.datasources.FilePartition
import org.apache.spark.sql.execution.metric.SQLMetric

import dev.bellows.proto
import dev.bellows.runtime.SplitSource

/**
 * All that the planner knows about one kind of table. The provider's counterpart in the native library
 * is a `FormatReader`. To add a file format, extend [[FileScanProvider]] and list it in `all` below.
 */
private[bellows] trait ScanProvider {

  /** The native form of a Spark scan, or `None` if the scan is of another provider's table. */
  def nativeScan(node: SparkPlan): Option[NativeScan]

  /** Size information for the join rules, or `None` if the plan is not one of this provider's tables. */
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

  /** The Spark node. Its output is the data columns, followed by those that are constant in a file. */
  def node: SparkPlan

  /** The node that the native operator is to wrap, which may be cheaper to prepare than [[node]]. */
  def prepared: SparkPlan

  /** The format, columns and read options. Throws `Unsupported` if this scan must stay on Spark. */
  def describe: proto.Scan.Builder

  /** The conditions that the operator above applies, and that the scan may use to drop rows early. */
  def filters: Seq[Expression]

  /** Whether Spark's reader would skip data by the filters. */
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

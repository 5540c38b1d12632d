package dev.bellows.scan

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression, ExprId}

/** What a table's metadata says about its size. Reading the metadata may fail, which gives `None`. */
private[bellows] trait TableStatistics {

  /** Whether a filter only selects partitions, so that [[estimate]] can apply it exactly. */
  def isPartitionFilter(filter: Expression): Boolean

  /** A cheap guess, from a sample of the metadata. */
  def estimate(partitionFilters: Seq[Expression]): Option[TableEstimate]

  /** A proven upper bound, given the string and binary columns that will be read. */
  def bound(variableWidth: Seq[Attribute]): Option[TableBound]
}

private[bellows] final case class TableEstimate(
    rows: Double,
    columns: Map[ExprId, ColumnStatistics])

/** The most rows that a table has, and the greatest total length of some of its columns' values. */
private[bellows] final case class TableBound(rows: Double, valueBytes: Double)

/**
 * Estimates for one column. A filter on other columns is assumed to change none of them.
 *
 * @param domain
 *   the number of distinct values in the whole table
 * @param tableRows
 *   the table's row count, which limits the distinct combinations with the table's other columns
 * @param width
 *   the mean size of a value in an `UnsafeRow`, in bytes
 * @param range
 *   the minimum and maximum, for an integer or date column
 */
private[bellows] final case class ColumnStatistics(
    domain: Double,
    tableRows: Double,
    width: Double,
    range: Option[(Double, Double)] = None)

private[bellows] object ColumnStatistics {

  /** Extrapolates to a column of `rows` rows from the statistics of some of its parts. */
  def combine(parts: Seq[ColumnStatistics], rows: Double): ColumnStatistics = {
    val ranges = parts.flatMap(_.range)
    val range = Shim.when(ranges.nonEmpty)((ranges.map(_._1).min, ranges.map(_._2).max))
    val most = parts.maxBy(_.domain)
    // Values that repeat within a part are taken to be those of the other parts too.
    val counted =
      if (most.domain > most.tableRows / 20) most.domain * rows / most.tableRows else most.domain
    val domain = range.fold(counted) { case (min, max) => max - min + 1 }
    ColumnStatistics(domain.min(rows).max(1), rows, parts.map(_.width).sum / parts.length, range)
  }
}

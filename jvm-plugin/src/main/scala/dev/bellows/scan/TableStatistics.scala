package dev.bellows.scan

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression, ExprId}

/** Size information from a table's metadata. The results are `None` if it cannot be read. */
private[bellows] trait TableStatistics {

  /** The table's size as Spark's planner measures it. Unlike `stats`, this lists no files. */
  def plannerBytes: BigInt

  /** The total size of the table's files, if [[plannerBytes]] is measured in another way. */
  def fileBytes: Option[BigInt] = None

  /** Whether a filter only selects partitions, so that [[estimate]] can apply it exactly. */
  def isPartitionFilter(filter: Expression): Boolean

  /** A cheap estimate, from a sample of the metadata. */
  def estimate(partitionFilters: Seq[Expression]): Option[TableEstimate]

  /** The locations of the table's files, if it is known to have at most `maxFiles`. */
  def files(maxFiles: Int): Option[Seq[String]]

  /** A guaranteed upper bound, given the string and binary columns that will be read. */
  def bound(variableWidth: Seq[Attribute]): Option[TableBound]
}

/** A table's estimated row count, and statistics for the columns that have any. */
private[bellows] final case class TableEstimate(
    rows: Double,
    columns: Map[ExprId, ColumnStatistics])

/** Upper bounds on a table's row count, and on the total length of the requested columns. */
private[bellows] final case class TableBound(rows: Double, valueBytes: Double)

/**
 * Estimates for one column. Filters on other columns are assumed not to change them.
 *
 * @param distinctValues
 *   the number of distinct values in the whole table
 * @param tableRows
 *   the table's row count, which limits the number of distinct combinations of its columns
 * @param width
 *   the mean size of a value in an `UnsafeRow`, in bytes
 * @param range
 *   the minimum and maximum, for an integer or date column
 */
private[bellows] final case class ColumnStatistics(
    distinctValues: Double,
    tableRows: Double,
    width: Double,
    range: Option[(Double, Double)] = None)

private[bellows] object ColumnStatistics {

  /** Extrapolates from the statistics of some files or row groups to a column of `rows` rows. */
  def combine(parts: Seq[ColumnStatistics], rows: Double): ColumnStatistics = {
    val ranges = parts.flatMap(_.range)
    val range = Shim.when(ranges.nonEmpty)((ranges.map(_._1).min, ranges.map(_._2).max))
    val mostDistinct = parts.maxBy(_.distinctValues)
    // If over a twentieth of a part's values are distinct, the count is scaled up with the rows.
    // Otherwise the other parts are assumed to repeat the same values.
    val extrapolated =
      if (mostDistinct.distinctValues > mostDistinct.tableRows / 20)
        mostDistinct.distinctValues * rows / mostDistinct.tableRows
      else mostDistinct.distinctValues
    // A column with a known range is assumed to hold every value in that range.
    val domain = range.fold(extrapolated) { case (min, max) => max - min + 1 }
    ColumnStatistics(domain.min(rows).max(1), rows, parts.map(_.width).sum / parts.length, range)
  }
}

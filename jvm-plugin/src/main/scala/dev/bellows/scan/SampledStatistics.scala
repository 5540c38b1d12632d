package dev.bellows.scan

import scala.util.Try

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.catalyst.trees.TreeNodeTag

/**
 * Identifies a top-level column in a table's files: by `id` if the column and the file both have
 * ids, and otherwise by any of `names`, in any case.
 */
private[bellows] final case class StoredColumn(names: Seq[String], id: Option[Int])

/** The size information in one file's metadata, such as its footer. */
private[bellows] trait FileMetadata {
  def rows: Double

  /** Returns `None` if the file lacks the column, or the column is nested. */
  def statistics(column: StoredColumn): Option[ColumnStatistics]

  /** An upper bound on the total length of a string or binary column's values. */
  def valueBytes(column: StoredColumn): Double
}

/**
 * Computes a table's statistics from the metadata of a few of its files. An unreadable file results
 * in no statistics, and the scan reports the error later.
 */
private[bellows] abstract class SampledStatistics(table: LogicalPlan) extends TableStatistics {
  import SampledStatistics._

  protected def storedAs(column: Attribute): StoredColumn

  protected def sample(partitionFilters: Seq[Expression]): Sample

  /** The upper bound, if the table is known to have at most `maxFiles` files. */
  protected def boundFromFiles(variableWidth: Seq[Attribute], maxFiles: Int): Option[TableBound]

  override def plannerBytes: BigInt = table.stats.sizeInBytes

  final override def estimate(partitionFilters: Seq[Expression]): Option[TableEstimate] = {
    val key = (table.output, partitionFilters)
    table.getTagValue(LastEstimate).filter(_._1 == key).map(_._2).getOrElse {
      val estimate = Try(estimateFrom(sample(partitionFilters))).toOption
      table.setTagValue(LastEstimate, (key, estimate))
      estimate
    }
  }

  private def estimateFrom(sample: Sample): TableEstimate = {
    val columns = table.output.flatMap { column =>
      val statistics = sample.partitionValueCounts.get(column.name) match {
        case Some(count) => Some(ColumnStatistics(count.toDouble.max(1), sample.tableRows, 8))
        case None =>
          val stored = storedAs(column)
          val parts = sample.files.flatMap(_.statistics(stored))
          Shim.when(parts.nonEmpty)(ColumnStatistics.combine(parts, sample.tableRows))
      }
      statistics.map(column.exprId -> _)
    }
    TableEstimate(sample.tableRows, columns.toMap)
  }

  final override def bound(variableWidth: Seq[Attribute]): Option[TableBound] =
    Try(boundFromFiles(variableWidth, MaxFilesForBound)).toOption.flatten
}

private[bellows] object SampledStatistics {

  /**
   * @param partitionValueCounts
   *   the number of distinct values of each partition column, by its name
   */
  final case class Sample(
      files: Seq[FileMetadata],
      tableRows: Double,
      partitionValueCounts: Map[String, Int] = Map.empty)

  /** The first, middle and last of `items`, without repeats. */
  def spread[T](items: IndexedSeq[T]): Seq[T] =
    Seq(0, items.length / 2, items.length - 1).distinct.flatMap(items.lift(_).toSeq)

  /** A bound needs the driver to read every file's metadata, so larger tables get no bound. */
  private val MaxFilesForBound = 16

  /**
   * Caches the last estimate on the table's plan node, of which each query has its own copy. AQE
   * reruns the join rules after every stage, and gives them nowhere else to keep per-query state.
   */
  private val LastEstimate = TreeNodeTag[(Any, Option[TableEstimate])]("bellows.estimate")
}

package dev.bellows.scan

import java.util.Locale

import scala.util.Try

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.FileStatus
import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}

/** Reads size information from one file of some format, such as from its footer. */
private[scan] trait FileMetadata {
  def summary(file: FileStatus, conf: => Configuration): FileSummary

  /** An upper bound on the total length of a string or binary column's values. */
  def valueBytes(file: FileStatus, column: String, conf: => Configuration): Double
}

/** A file's row count, and its top-level columns by their names in lower case. */
private[scan] final case class FileSummary(rows: Double, columns: Map[String, ColumnStatistics])

/**
 * Statistics for a table of files, from its listing and the files' metadata. An unreadable file gives
 * no statistics, and is left for the scan to report.
 *
 * @param describesRows
 *   whether the scan returns exactly the rows and columns that the metadata describes. Otherwise the
 *   metadata serves for estimates, but proves no bound.
 */
private[scan] final class FileTableStatistics(
    table: LogicalRelation,
    relation: HadoopFsRelation,
    metadata: FileMetadata,
    describesRows: Boolean)
    extends TableStatistics {
  import FileTableStatistics._

  private lazy val conf =
    relation.sparkSession.sessionState.newHadoopConfWithOptions(relation.options)

  private def partitionIndex(column: Attribute) =
    relation.partitionSchema.fieldNames.indexOf(column.name)

  override def isPartitionFilter(filter: Expression): Boolean =
    filter.deterministic && !filter.exists(_.isInstanceOf[PlanExpression[_]]) &&
      filter.references.forall(partitionIndex(_) >= 0)

  override def estimate(partitionFilters: Seq[Expression]): Option[TableEstimate] = {
    val key = (table.output, partitionFilters)
    table.getTagValue(LastEstimate).filter(_._1 == key).map(_._2).getOrElse {
      val estimate = Try(fromSample(partitionFilters)).toOption
      table.setTagValue(LastEstimate, (key, estimate))
      estimate
    }
  }

  /** Extrapolates from the first, middle and last file, by the files' sizes. */
  private def fromSample(partitionFilters: Seq[Expression]): TableEstimate = {
    val directories = relation.location.listFiles(partitionFilters, Nil)
    val files = directories.flatMap(_.files).filter(_.getLen > 0).toVector
    val byName = if (files.length > 3) files.sortBy(_.getPath) else files
    val sample = Seq(0, files.length / 2, files.length - 1).distinct.collect(byName)
    val summaries = sample.map(file => metadata.summary(file.fileStatus, conf))
    val rows =
      summaries.map(_.rows).sum * files.map(_.getLen).sum / sample.map(_.getLen).sum.max(1L)
    val columns = table.output.flatMap { column =>
      val statistics = partitionIndex(column) match {
        case -1 =>
          val parts = summaries.flatMap(_.columns.get(column.name.toLowerCase(Locale.ROOT)))
          Shim.when(parts.nonEmpty)(ColumnStatistics.combine(parts, rows))
        case index =>
          val values = directories.map(_.values.get(index, column.dataType)).distinct
          Some(ColumnStatistics(values.length.toDouble.max(1), rows, 8))
      }
      statistics.map(column.exprId -> _)
    }
    TableEstimate(rows, columns.toMap)
  }

  override def bound(variableWidth: Seq[Attribute]): Option[TableBound] =
    if (describesRows) Try(fromEveryFile(variableWidth)).toOption.flatten else None

  private def fromEveryFile(variableWidth: Seq[Attribute]): Option[TableBound] = {
    val files =
      relation.location.listFiles(Nil, Nil).flatMap(_.files).map(_.fileStatus).filter(_.getLen > 0)
    Shim.when(files.length <= MaxFilesForBound) {
      val rows = files.map(metadata.summary(_, conf).rows)
      val valueBytes = for ((file, count) <- files.zip(rows); column <- variableWidth) yield {
        // A partition value is a part of the file's path.
        if (partitionIndex(column) >= 0) count * file.getPath.toUri.toASCIIString.length
        else metadata.valueBytes(file, column.name, conf)
      }
      TableBound(rows.sum, valueBytes.sum)
    }
  }
}

private object FileTableStatistics {

  /** For a bound, the driver has to read the metadata of every file. */
  private val MaxFilesForBound = 16

  /**
   * AQE runs the join rules again after every stage, and gives them nowhere to keep state for a query.
   * Each query has its own copy of the table's node, so the estimate is cached there.
   */
  private val LastEstimate = TreeNodeTag[(Any, Option[TableEstimate])]("bellows.estimate")
}

package dev.bellows.scan

import java.util.Locale

import scala.util.Try

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.FileStatus
import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}

/** Reads size information from a file's metadata, such as its footer, for one file format. */
private[scan] trait FileMetadata {
  def summary(file: FileStatus, conf: => Configuration): FileSummary

  /** An upper bound on the total length of a string or binary column's values. */
  def valueBytes(file: FileStatus, column: String, conf: => Configuration): Double
}

/** A file's row count, and statistics for its top-level columns by lower-case name. */
private[scan] final case class FileSummary(rows: Double, columns: Map[String, ColumnStatistics])

/**
 * Computes statistics for a file-based table from its file listing and the files' metadata. An
 * unreadable file results in no statistics, and the scan reports the error later.
 *
 * @param metadataIsExact
 *   whether the scan returns exactly the rows and columns that the metadata describes. If not, the
 *   metadata is good enough for estimates, but not for upper bounds.
 */
private[scan] final class FileTableStatistics(
    table: LogicalRelation,
    relation: HadoopFsRelation,
    metadata: FileMetadata,
    metadataIsExact: Boolean)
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
      val estimate = Try(estimateFromSample(partitionFilters)).toOption
      table.setTagValue(LastEstimate, (key, estimate))
      estimate
    }
  }

  /** Samples the first, middle and last file, and scales up by the total size of all files. */
  private def estimateFromSample(partitionFilters: Seq[Expression]): TableEstimate = {
    val directories = relation.location.listFiles(partitionFilters, Nil)
    val files = directories.flatMap(_.files).filter(_.getLen > 0).toVector
    val sortedFiles = if (files.length > 3) files.sortBy(_.getPath) else files
    // `collect` looks each index up in `sortedFiles`, and skips all of them if there are no files.
    val sample = Seq(0, files.length / 2, files.length - 1).distinct.collect(sortedFiles)
    val summaries = sample.map(file => metadata.summary(file.fileStatus, conf))
    val rows =
      summaries.map(_.rows).sum * files.map(_.getLen).sum / sample.map(_.getLen).sum.max(1L)
    val columns = table.output.flatMap { column =>
      val statistics = partitionIndex(column) match {
        case -1 => // A data column, not a partition column.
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
    if (metadataIsExact) Try(boundFromAllFiles(variableWidth)).toOption.flatten else None

  private def boundFromAllFiles(variableWidth: Seq[Attribute]): Option[TableBound] = {
    val files =
      relation.location.listFiles(Nil, Nil).flatMap(_.files).map(_.fileStatus).filter(_.getLen > 0)
    Shim.when(files.length <= MaxFilesForBound) {
      val rows = files.map(metadata.summary(_, conf).rows)
      val valueBytes = for ((file, count) <- files.zip(rows); column <- variableWidth) yield {
        // A partition value is part of the file's path, so it is no longer than the path.
        if (partitionIndex(column) >= 0) count * file.getPath.toUri.toASCIIString.length
        else metadata.valueBytes(file, column.name, conf)
      }
      TableBound(rows.sum, valueBytes.sum)
    }
  }
}

private object FileTableStatistics {

  /** A bound needs the driver to read every file's metadata, so larger tables get no bound. */
  private val MaxFilesForBound = 16

  /**
   * Caches the last estimate on the table's plan node, of which each query has its own copy. AQE
   * reruns the join rules after every stage, and gives them nowhere else to keep per-query state.
   */
  private val LastEstimate = TreeNodeTag[(Any, Option[TableEstimate])]("bellows.estimate")
}

package dev.bellows.scan

import scala.util.Try

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.FileStatus
import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.datasources.HadoopFsRelation

/** Computes statistics for one of Spark's file-based tables, from its listing and `metadataOf`. */
private[bellows] abstract class FileTableStatistics(
    table: LogicalPlan,
    relation: HadoopFsRelation,
    metadataOf: (FileStatus, () => Configuration) => FileMetadata)
    extends SampledStatistics(table) {
  import SampledStatistics._

  private lazy val conf =
    relation.sparkSession.sessionState.newHadoopConfWithOptions(relation.options)

  private def partitionIndex(column: Attribute) =
    relation.partitionSchema.fieldNames.indexOf(column.name)

  /** The files that pass the filters, each with the values of its partition columns. */
  protected def list(partitionFilters: Seq[Expression]): Seq[(FileStatus, Seq[Any])] =
    relation.location.listFiles(partitionFilters, Nil).flatMap { directory =>
      val values = directory.values.toSeq(relation.partitionSchema)
      directory.files.filter(_.getLen > 0).map(file => (file.fileStatus, values))
    }

  override def isPartitionFilter(filter: Expression): Boolean =
    filter.deterministic && !filter.exists(_.isInstanceOf[PlanExpression[_]]) &&
      filter.references.forall(partitionIndex(_) >= 0)

  /** Samples the first, middle and last file, and scales up by the total size of all files. */
  override protected def sample(partitionFilters: Seq[Expression]): Sample = {
    val (files, partitions) = list(partitionFilters).toVector.unzip
    val sampled = spread(if (files.length > 3) files.sortBy(_.getPath) else files)
    val metadata = sampled.map(metadataOf(_, () => conf))
    val rows =
      metadata.map(_.rows).sum * files.map(_.getLen).sum / sampled.map(_.getLen).sum.max(1L)
    val valueCounts = relation.partitionSchema.fieldNames.zipWithIndex.map { case (name, index) =>
      name -> partitions.map(_(index)).distinct.length
    }
    Sample(metadata, rows, valueCounts.toMap)
  }

  override def files(maxFiles: Int): Option[Seq[String]] =
    Try(list(Nil)).toOption.filter(_.length <= maxFiles).map(_.map(_._1.getPath.toString))

  override protected def boundFromFiles(
      variableWidth: Seq[Attribute],
      maxFiles: Int): Option[TableBound] = {
    val files = list(Nil)
    Shim.when(files.length <= maxFiles) {
      val bounds = files.map { case (file, partitionValues) =>
        val metadata = metadataOf(file, () => conf)
        val valueBytes = variableWidth.map { column =>
          partitionValues.lift(partitionIndex(column)).fold(metadata.valueBytes(storedAs(column))) {
            case bytes: Array[Byte] => metadata.rows * bytes.length
            // A character of a Java string takes at most three bytes in UTF-8.
            case text => metadata.rows * 3 * String.valueOf(text).length
          }
        }
        TableBound(metadata.rows, valueBytes.sum)
      }
      TableBound(bounds.map(_.rows).sum, bounds.map(_.valueBytes).sum)
    }
  }
}

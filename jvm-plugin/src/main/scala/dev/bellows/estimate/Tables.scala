package dev.bellows.estimate

import java.util.Locale

import scala.util.Try

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat

/** Estimates a Parquet table from its listing, and the footers of its first, middle and last files. */
private[estimate] object Tables {

  /** AQE plans again after every stage. Each query has its own copy of the node. */
  private val Known = TreeNodeTag[(Any, Option[Estimate])]("bellows.estimate")

  /** Whether a filter only chooses among a table's directories. */
  def prunes(filter: Expression, table: LogicalRelation): Boolean = table.relation match {
    case files: HadoopFsRelation =>
      filter.deterministic && !filter.exists(_.isInstanceOf[PlanExpression[_]]) &&
      filter.references.forall(column => files.partitionSchema.fieldNames.contains(column.name))
    case _ => false
  }

  /** A file that cannot be read is left for the scan to report. */
  def apply(table: LogicalRelation, pruning: Seq[Expression]): Option[Estimate] =
    table.relation match {
      case files: HadoopFsRelation
          if files.fileFormat.isInstanceOf[ParquetFileFormat] && !table.isStreaming =>
        val key = (table.output, pruning)
        table.getTagValue(Known).filter(_._1 == key).map(_._2).getOrElse {
          val estimate = Try(sampled(files, table.output, pruning)).toOption
          table.setTagValue(Known, (key, estimate))
          estimate
        }
      case _ => None
    }

  private def sampled(
      relation: HadoopFsRelation,
      output: Seq[Attribute],
      pruning: Seq[Expression]): Estimate = {
    lazy val conf = relation.sparkSession.sessionState.newHadoopConfWithOptions(relation.options)
    val directories = relation.location.listFiles(pruning, Nil)
    val files = directories.flatMap(_.files).filter(_.getLen > 0).toVector
    val byName = if (files.length > 3) files.sortBy(_.getPath) else files
    val sample = Seq(0, files.length / 2, files.length - 1).distinct.collect(byName)
    val footers = sample.map(file => Footers(file.fileStatus, conf))
    val rows = footers.map(_.rows).sum * files.map(_.getLen).sum / sample.map(_.getLen).sum.max(1L)
    val columns = output.flatMap { column =>
      val known = relation.partitionSchema.fieldNames.indexOf(column.name) match {
        case -1 =>
          val parts = footers.flatMap(_.columns.get(column.name.toLowerCase(Locale.ROOT)))
          Shim.when(parts.nonEmpty)(Footers.union(parts, rows))
        case index =>
          val values = directories.map(_.values.get(index, column.dataType)).distinct
          Some(Column(values.length.toDouble.max(1), rows, 8))
      }
      known.map(column.exprId -> _)
    }
    Estimate(rows, columns.toMap)
  }
}

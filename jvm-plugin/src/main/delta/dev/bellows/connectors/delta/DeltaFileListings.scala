package dev.bellows.connectors.delta

import java.util.{Collections, WeakHashMap}

import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression}
import org.apache.spark.sql.catalyst.expressions.Literal.TrueLiteral
import org.apache.spark.sql.catalyst.plans.logical.{LeafNode, LogicalPlan}
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.delta.DeltaParquetFileFormat.IS_ROW_DELETED_COLUMN_NAME
import org.apache.spark.sql.delta.Snapshot
import org.apache.spark.sql.delta.actions.AddFile
import org.apache.spark.sql.delta.commands.DeletionVectorUtils
import org.apache.spark.sql.delta.stats.PreparedDeltaFileIndex
import org.apache.spark.sql.execution.datasources.{
  HadoopFsRelation,
  LogicalRelation,
  PartitionDirectory
}

/**
 * Stops Delta from listing a table again after it has selected a scan's files. It does so for a
 * table that allows deletion vectors, with a Spark job each time:
 *
 *   - whenever the scan is planned, which AQE repeats after each stage, to learn whether any file
 *     has a deletion vector;
 *   - when the scan starts, because the filter on deleted rows is new since the selection.
 */
private[bellows] object DeltaFileListings extends Rule[LogicalPlan] {

  /** A transformation would discard a new relation, as it equals the old one. This node does not. */
  private final case class Replacement(table: LogicalRelation) extends LeafNode {
    override def output: Seq[Attribute] = table.output
  }

  override def apply(plan: LogicalPlan): LogicalPlan = {
    val marked = plan.transformUpWithSubqueries { case table: LogicalRelation =>
      withNewIndex(table).fold[LogicalPlan](table)(Replacement(_))
    }
    if (marked eq plan) plan
    else marked.transformUpWithSubqueries { case Replacement(table) => table }
  }

  private def withNewIndex(table: LogicalRelation): Option[LogicalRelation] = for {
    files <- Some(table.relation).collect { case files: HadoopFsRelation => files }
    index <- Some(files.location).collect { case index: PreparedDeltaFileIndex => index }
    if !index.isInstanceOf[Index] && DeletionVectorUtils.deletionVectorsReadable(index)
    // A selection by a non-deterministic filter may lack files, which Delta's second listing finds.
    if index.preparedScan.allFilters.forall(_.deterministic)
  } yield table.copy(relation = files.copy(location = new Index(index))(files.sparkSession))

  /** For each version of a table, one of its files that has a deletion vector, if there is any. */
  private val fileWithVector =
    Collections.synchronizedMap(new WeakHashMap[Snapshot, Option[AddFile]])

  private final class Index(index: PreparedDeltaFileIndex) extends PreparedIndexCopy(index) {

    /** Scans list their files here. No statistics apply to the filters that this removes. */
    override def listFiles(
        partitionFilters: Seq[Expression],
        dataFilters: Seq[Expression]): Seq[PartitionDirectory] =
      super.listFiles(
        partitionFilters,
        dataFilters.filterNot(filter =>
          filter == TrueLiteral || filter.references.exists(_.name == IS_ROW_DELETED_COLUMN_NAME)))

    /** Only Delta's search for a deletion vector passes `true` for both kinds of filter. */
    override def matchingFiles(
        partitionFilters: Seq[Expression],
        dataFilters: Seq[Expression]): Seq[AddFile] =
      if (partitionFilters != Seq(TrueLiteral) || dataFilters != Seq(TrueLiteral)) {
        super.matchingFiles(partitionFilters, dataFilters)
      } else {
        val snapshot = preparedScan.scannedSnapshot
        val found = Option(fileWithVector.get(snapshot)).getOrElse {
          snapshot.filesForScan(Nil, keepNumRecords = false).files.find(_.deletionVector != null)
        }
        fileWithVector.put(snapshot, found)
        found.toList
      }
  }
}

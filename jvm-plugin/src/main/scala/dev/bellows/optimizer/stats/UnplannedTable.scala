package dev.bellows.optimizer.stats

import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.catalyst.plans.logical.{LeafNode, LogicalPlan, Statistics}
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2Relation

import dev.bellows.scan.ScanProvider

/**
 * Stands in for a V2 table whose files must not be listed yet. A `DataSourceV2Relation` lists them
 * each time that Spark asks for its size or pushes filters into it.
 */
private[optimizer] final case class UnplannedTable(relation: DataSourceV2Relation, bytes: BigInt)
    extends LeafNode {
  override def output: Seq[Attribute] = relation.output
  override def computeStats(): Statistics = Statistics(bytes)

  override protected def doCanonicalize(): LogicalPlan =
    copy(relation = relation.canonicalized.asInstanceOf[DataSourceV2Relation])
}

private[optimizer] object UnplannedTable {

  /** Replaces each V2 table that has statistics. Its subqueries are left as they are. */
  def hide(plan: LogicalPlan): LogicalPlan = plan.transformUp { case table: DataSourceV2Relation =>
    ScanProvider
      .statistics(table)
      .fold[LogicalPlan](table)(statistics => UnplannedTable(table, statistics.plannerBytes))
  }

  def reveal(plan: LogicalPlan): LogicalPlan =
    plan.transformUp { case table: UnplannedTable => table.relation }
}

package dev.bellows.analysis

import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.catalyst.trees.TreeNodeTag

/**
 * Records which tables a query reads only once. Spark reuses an exchange wherever an equal one
 * occurs in the query or its subqueries, and an exchange over such a table has no equal.
 */
private[bellows] object TableReads {
  private val IsReadOnce = TreeNodeTag[Boolean]("bellows.readOnce")

  /**
   * Tags the tables of a query. Spark plans the whole query before it plans a subquery or AQE
   * re-plans, and a table that was found twice stays so in those later, partial plans.
   */
  private[analysis] def mark(query: LogicalPlan): Unit = {
    val tables = (query +: query.subqueriesAll).flatMap(leaves)
    // Grouping by schema is cheaper than comparing relations, and can only make a group larger.
    for (reads <- tables.groupBy(_.output.map(_.dataType)).values; table <- reads)
      if (reads.length > 1 || table.getTagValue(IsReadOnce).isEmpty)
        table.setTagValue(IsReadOnce, reads.length == 1)
  }

  def hasTableReadOnce(plan: LogicalPlan): Boolean =
    leaves(plan).exists(_.getTagValue(IsReadOnce).contains(true))

  private def leaves(plan: LogicalPlan): Seq[LogicalPlan] = plan.collectLeaves().flatMap {
    case StageLogicalPlan(original) => leaves(original)
    case table => Seq(table)
  }
}

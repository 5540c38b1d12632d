package dev.bellows.analysis

import java.util.IdentityHashMap

import scala.collection.mutable

import org.apache.spark.sql.catalyst.plans.logical.{Aggregate, LogicalPlan, ReturnAnswer}
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.{SparkPlan, SparkStrategy}

/**
 * Stores the [[Observed]] analysis of a query on its logical nodes, for the physical rules to read.
 *
 * Physical rules cannot run the analysis themselves. They see one query stage at a time, after
 * Spark has removed the sorts and repartitions that it found redundant. This planner strategy sees
 * the whole logical plan. It plans nothing and only tags each node, and a physical node then finds
 * the tag through its logical link.
 */
private[bellows] object MarkObserved extends SparkStrategy {
  private val Tag = TreeNodeTag[Observed]("bellows.observed")

  override def apply(plan: LogicalPlan): Seq[SparkPlan] = {
    // Spark calls a strategy on every node, and wraps the root of a query in `ReturnAnswer`.
    if (plan.isInstanceOf[ReturnAnswer]) {
      mark(plan.children.head)
      TableReads.mark(plan)
    }
    Nil
  }

  /**
   * What is observed of a physical node. An exchange or sort that Spark has added has no logical
   * node, so it takes the result of its child.
   */
  def lookup(node: SparkPlan): Observed =
    node.logicalLink
      .flatMap(_.getTagValue(Tag))
      .orElse(node.children.headOption.map(lookup))
      .getOrElse(Observed(Visibility.Open, Visibility.Open))

  /**
   * What is observed of the table that a scan reads. The scan's own logical link can be a filter or
   * a projection above the table, which may see more of the table's layout than it lets through.
   */
  def lookupTable(scan: SparkPlan): Option[Observed] =
    scan.logicalLink.map(_.collectLeaves()).flatMap {
      case Seq(table) => table.getTagValue(Tag)
      case _ => None
    }

  private def mark(plan: LogicalPlan): Unit = {
    val firstPass = analyse(plan, _ => false)
    val exactPlans = mutable.Set.empty[LogicalPlan]
    firstPass.forEach((node, observed) => if (observed.isExact) exactPlans += node.canonicalized)

    // Spark reuses one exchange for equal subplans, so a subplan that equals an exact subplan must
    // be exact too. So must an aggregate whose input equals an exact subplan: Spark can reuse the
    // exchanges inside that input, and rewriting the aggregate would change them.
    def sharesExchange(node: LogicalPlan) = exactPlans(node.canonicalized) || (node match {
      case aggregate: Aggregate => exactPlans(aggregate.child.canonicalized)
      case _ => false
    })
    val finalPass = if (exactPlans.isEmpty) firstPass else analyse(plan, sharesExchange)
    finalPass.forEach((node, observed) => node.setTagValue(Tag, observed))
  }

  /** Analyses every node from the root down, and forces those that match `isExact` to be exact. */
  private def analyse(plan: LogicalPlan, isExact: LogicalPlan => Boolean) = {
    val results = new IdentityHashMap[LogicalPlan, Observed]
    def walk(node: LogicalPlan, inherited: Observed): Unit = {
      val observed =
        if (isExact(node))
          Observed(Visibility.Exact, Visibility.Exact, inherited.isRowCountObserved)
        else inherited
      results.put(node, observed)
      node.children.foreach(child => walk(child, observed.forChild(node, child)))
    }
    walk(plan, Observed.ofResult(plan))
    results
  }
}

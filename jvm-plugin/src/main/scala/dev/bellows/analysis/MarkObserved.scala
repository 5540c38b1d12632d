package dev.bellows.analysis

import java.util.IdentityHashMap

import scala.collection.mutable

import org.apache.spark.sql.catalyst.plans.logical.{Aggregate, LogicalPlan, ReturnAnswer}
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.{SparkPlan, SparkStrategy}

/**
 * Makes [[Observed]] available to the rules on physical plans. Those see one query stage at a time,
 * after Spark has deleted the sorts and repartitions that it found redundant. So this strategy, which
 * plans nothing, notes the result on each logical node, and physical nodes follow their logical links.
 */
private[bellows] object MarkObserved extends SparkStrategy {
  private val Tag = TreeNodeTag[Observed]("bellows.observed")

  override def apply(plan: LogicalPlan): Seq[SparkPlan] = {
    if (plan.isInstanceOf[ReturnAnswer]) mark(plan.children.head)
    Nil
  }

  /** An exchange or sort that Spark has added has no logical node, and shares its input's result. */
  def of(node: SparkPlan): Observed =
    node.logicalLink
      .flatMap(_.getTagValue(Tag))
      .orElse(node.children.headOption.map(of))
      .getOrElse(Observed(Visibility.Open, Visibility.Open))

  private def mark(plan: LogicalPlan): Unit = {
    val first = analyse(plan, _ => false)
    val exact = mutable.Set.empty[LogicalPlan]
    first.forEach((node, observed) => if (observed.isExact) exact += node.canonicalized)

    // Spark runs equal exchanges once, so a twin of an exact part of the plan must be exact too.
    def sharesExchange(node: LogicalPlan) = exact(node.canonicalized) || (node match {
      case aggregate: Aggregate => exact(aggregate.child.canonicalized)
      case _ => false
    })
    val all = if (exact.isEmpty) first else analyse(plan, sharesExchange)
    all.forEach((node, observed) => node.setTagValue(Tag, observed))
  }

  private def analyse(plan: LogicalPlan, isExact: LogicalPlan => Boolean) = {
    val found = new IdentityHashMap[LogicalPlan, Observed]
    def walk(node: LogicalPlan, inherited: Observed): Unit = {
      val observed =
        if (isExact(node)) Observed(Visibility.Exact, Visibility.Exact, inherited.rowCount)
        else inherited
      found.put(node, observed)
      node.children.foreach(child => walk(child, observed.below(node, child)))
    }
    walk(plan, Observed.ofResult(plan))
    found
  }
}

package dev.bellows.analysis

import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.adaptive.{AdaptiveSparkPlanExec, LogicalQueryStage}
import org.apache.spark.sql.execution.columnar.InMemoryRelation
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}
import org.apache.spark.sql.execution.exchange.{ENSURE_REQUIREMENTS, ShuffleExchangeLike}

/**
 * Decides whether an order or a placement of rows that the user asked for may reach a node's
 * output. Spark has not yet chosen how to run each join, so a join is assumed to pass on the layout
 * of either side.
 */
private[analysis] object RequestedLayout {

  def hasOrder(plan: LogicalPlan): Boolean = plan match {
    case StageLogicalPlan(original) => hasOrder(original)
    case _: Sort => true
    case _: Aggregate | _: Range | ShufflingRepartition() => false
    case leaf: LeafNode => leaf.outputOrdering.nonEmpty
    case _ => plan.children.exists(hasOrder)
  }

  def hasPlacement(plan: LogicalPlan): Boolean = plan match {
    case StageLogicalPlan(original) => hasPlacement(original)
    case _: RepartitionOperation | _: RebalancePartitions => true
    case sort: Sort if sort.global => true
    case aggregate: Aggregate =>
      aggregate.groupingExpressions.nonEmpty && hasRepartitionByKeys(aggregate.child)
    case table: LogicalRelation =>
      table.relation match {
        case files: HadoopFsRelation => files.bucketSpec.nonEmpty
        case _ => false
      }
    case cache: InMemoryRelation => isRepartitioned(cache.cachedPlan)
    case _ => plan.children.exists(hasPlacement)
  }

  /**
   * Whether the plan has a repartition by keys, which is the only kind that can replace the shuffle
   * of an aggregate.
   */
  def hasRepartitionByKeys(plan: LogicalPlan): Boolean = plan.exists {
    case StageLogicalPlan(original) => hasRepartitionByKeys(original)
    case node => node.isInstanceOf[RepartitionByExpression]
  }

  /** Whether a cached plan has a shuffle that the user asked for, and not only Spark's own. */
  private def isRepartitioned(plan: SparkPlan): Boolean = plan.exists {
    case adaptive: AdaptiveSparkPlanExec => isRepartitioned(adaptive.inputPlan)
    case shuffle: ShuffleExchangeLike => shuffle.shuffleOrigin != ENSURE_REQUIREMENTS
    case _ => false
  }
}

/** Matches a query stage in AQE's logical plan, and extracts the subplan that it replaced. */
private[analysis] object StageLogicalPlan {
  def unapply(plan: LogicalPlan): Option[LogicalPlan] =
    Some(plan).collect { case stage: LogicalQueryStage => stage.logicalPlan }
}

/** Matches a repartition or rebalance, but not a `coalesce`, which does not shuffle. */
private[analysis] object ShufflingRepartition {
  def unapply(plan: LogicalPlan): Boolean = plan match {
    case repartition: RepartitionOperation => repartition.shuffle
    case _ => plan.isInstanceOf[RebalancePartitions]
  }
}

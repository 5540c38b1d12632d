package dev.bellows.optimizer.sorts

import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.adaptive.{LogicalQueryStage, ShuffleQueryStageExec}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.analysis.{Observed, Visibility}
import dev.bellows.optimizer.OptimizerRule

/**
 * Sorts a small result in the task that computes it. Spark would run that task once to sample the
 * keys and once to shuffle the rows, and AQE would then coalesce them into one partition again.
 * {{{
 *   Sort                             Sort
 *     Exchange by range        =>      Coalesce 1
 *       HashAggregate                    HashAggregate
 *         ShuffleQueryStage                ShuffleQueryStage
 * }}}
 * The rule would be unsound if the query could count the sampled rows, or see their partitions.
 */
private[bellows] object SortInOneTask
    extends OptimizerRule[LogicalPlan]("Sorts a small result without sampling or shuffling it.") {

  override protected def rewrite(plan: LogicalPlan): LogicalPlan = {
    // Only the query's last sort is of interest. One under a limit needs no range shuffle anyway.
    def visit(node: LogicalPlan, observed: => Observed): LogicalPlan = node match {
      case Project(_, child) => node.mapChildren(visit(_, observed.forChild(node, child)))
      case sort: Sort
          if sort.global && isSmall(sort.child) && plan.deterministic && allows(observed) =>
        sort.mapChildren(Repartition(1, shuffle = false, _))
      case _ => node
    }
    if (conf.coalesceShufflePartitionsEnabled) visit(plan, Observed.ofResult(plan)) else plan
  }

  private def allows(observed: Observed) =
    !observed.isRowCountObserved && observed.placement < Visibility.Declared

  /** Whether a plan only aggregates, filters or projects a finished shuffle of one task's size. */
  private def isSmall(plan: LogicalPlan): Boolean = plan match {
    case _: Project | _: Filter => isSmall(plan.children.head)
    case LogicalQueryStage(logical, aggregate: BaseAggregateExec) =>
      logical.deterministic && isSmallShuffle(aggregate.child)
    case _ => false
  }

  private def isSmallShuffle(plan: SparkPlan): Boolean = plan match {
    case stage: ShuffleQueryStageExec if stage.isMaterialized =>
      val limits =
        Seq(
          SQLConf.COALESCE_PARTITIONS_MIN_PARTITION_SIZE,
          SQLConf.ADVISORY_PARTITION_SIZE_IN_BYTES)
      limits.forall(limit => stage.getRuntimeStatistics.sizeInBytes <= conf.getConf(limit))
    case _ => false
  }
}

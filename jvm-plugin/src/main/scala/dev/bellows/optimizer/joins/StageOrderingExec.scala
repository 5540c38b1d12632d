package dev.bellows.optimizer.joins

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, SortOrder}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{BinaryExecNode, SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.adaptive.QueryStageExec

/**
 * A node that only decides when AQE starts a stage, and is gone from the stage that runs.
 *
 * AQE walks a plan's children in order, and starts each exchange that has no unfinished stage under
 * it. So a join's small side is put first, the stages that the walk makes of it are noted, and those
 * are shown as further children under the large side's exchanges. Only a stage that is running can
 * hold another back, so a wait always ends, even if AQE keeps this plan to the last.
 */
private[bellows] sealed trait StageOrderingExec extends SparkPlan {

  /** What it stands for. */
  def plain: SparkPlan

  final override def output: Seq[Attribute] = plain.output
  final override def outputPartitioning: Partitioning = plain.outputPartitioning
  final override def outputOrdering: Seq[SortOrder] = plain.outputOrdering
  final override def stringArgs: Iterator[Any] = Iterator.empty
  final override protected def doCanonicalize(): SparkPlan = plain.canonicalized
  final override protected def doExecute(): RDD[InternalRow] = plain.execute()
}

private[bellows] object StageOrderingExec {
  def removeAll(plan: SparkPlan): SparkPlan = plan match {
    case waiting: StageOrderingExec => removeAll(waiting.plain)
    case _ => plan.mapChildren(removeAll)
  }
}

/** The stages of one small side. */
private[joins] final class SmallSideStages {
  @volatile var stages: Seq[SparkPlan] = Nil
}

/** A join with its small side first. It turns back into the join once the large side has started. */
private[joins] final case class SmallFirstExec(
    left: SparkPlan,
    right: SparkPlan,
    join: (SparkPlan, SparkPlan) => SparkPlan,
    smallSide: SmallSideStages)
    extends BinaryExecNode
    with StageOrderingExec {
  override def nodeName: String = "BellowsSmallFirst"
  override lazy val plain: SparkPlan = join(left.children.head, right)

  override protected def withNewChildrenInternal(small: SparkPlan, large: SparkPlan): SparkPlan = {
    val isHeld = large.exists {
      case await: AwaitExec => await.smallSide eq smallSide
      case _ => false
    }
    if (isHeld) copy(left = small, right = large) else join(small.children.head, large)
  }
}

private[joins] final case class AwaitedExec(child: SparkPlan, smallSide: SmallSideStages)
    extends UnaryExecNode
    with StageOrderingExec {
  smallSide.stages = child.collect { case stage: QueryStageExec if !stage.isMaterialized => stage }

  override def nodeName: String = "BellowsAwaited"
  override def plain: SparkPlan = child
  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

private[joins] final case class AwaitExec(plain: SparkPlan, smallSide: SmallSideStages)
    extends StageOrderingExec {
  override def nodeName: String = "BellowsAwait"
  override def children: Seq[SparkPlan] = plain +: smallSide.stages

  override protected def withNewChildrenInternal(newChildren: IndexedSeq[SparkPlan]): SparkPlan =
    copy(plain = newChildren.head)
}

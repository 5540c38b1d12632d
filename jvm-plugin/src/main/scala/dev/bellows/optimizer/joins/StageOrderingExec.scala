package dev.bellows.optimizer.joins

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, SortOrder}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{BinaryExecNode, SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.adaptive.QueryStageExec

/**
 * A node that only controls when AQE starts a stage. [[SmallSideFirst]] adds these nodes, and they
 * are removed from each stage before it runs.
 *
 * AQE walks a plan's children in order, and starts each exchange that has no unfinished stage below
 * it. [[SmallFirstExec]] puts a join's small side first in that walk. [[AwaitedExec]] records the
 * stages that the walk creates for the small side. [[AwaitExec]] shows those stages as extra
 * children below the large side's exchanges, so AQE does not start those exchanges yet.
 *
 * Only a running stage can delay another, so every wait ends, even if AQE never replaces this plan.
 */
private[bellows] sealed trait StageOrderingExec extends SparkPlan {

  /** The plan that this node stands for, without the wait. */
  def underlying: SparkPlan

  final override def output: Seq[Attribute] = underlying.output
  final override def outputPartitioning: Partitioning = underlying.outputPartitioning
  final override def outputOrdering: Seq[SortOrder] = underlying.outputOrdering
  final override def stringArgs: Iterator[Any] = Iterator.empty
  final override protected def doCanonicalize(): SparkPlan = underlying.canonicalized
  final override protected def doExecute(): RDD[InternalRow] = underlying.execute()
}

private[bellows] object StageOrderingExec {
  def removeAll(plan: SparkPlan): SparkPlan = plan match {
    case waiting: StageOrderingExec => removeAll(waiting.underlying)
    case _ => plan.mapChildren(removeAll)
  }
}

/** The unfinished stages of one small side, shared by the nodes that order one join. */
private[joins] final class SmallSideStages {
  @volatile var stages: Seq[SparkPlan] = Nil
}

/**
 * Stands for a join, with the small side as its `left` child. The node turns back into the join
 * once the large side has started.
 *
 * @param join
 *   rebuilds the join from its small and its large side
 */
private[joins] final case class SmallFirstExec(
    left: SparkPlan,
    right: SparkPlan,
    join: (SparkPlan, SparkPlan) => SparkPlan,
    smallSide: SmallSideStages)
    extends BinaryExecNode
    with StageOrderingExec {
  override def nodeName: String = "BellowsSmallFirst"
  // `left` is an `AwaitedExec`, whose only child is the small side.
  override lazy val underlying: SparkPlan = join(left.children.head, right)

  override protected def withNewChildrenInternal(small: SparkPlan, large: SparkPlan): SparkPlan = {
    val isWaiting = large.exists {
      case await: AwaitExec => await.smallSide eq smallSide
      case _ => false
    }
    if (isWaiting) copy(left = small, right = large) else join(small.children.head, large)
  }
}

/** Wraps the small side, and records its unfinished stages each time that AQE copies the node. */
private[joins] final case class AwaitedExec(child: SparkPlan, smallSide: SmallSideStages)
    extends UnaryExecNode
    with StageOrderingExec {
  smallSide.stages = child.collect { case stage: QueryStageExec if !stage.isMaterialized => stage }

  override def nodeName: String = "BellowsAwaited"
  override def underlying: SparkPlan = child
  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

/** Sits below an exchange of the large side, and lists the small side's stages as its children. */
private[joins] final case class AwaitExec(underlying: SparkPlan, smallSide: SmallSideStages)
    extends StageOrderingExec {
  override def nodeName: String = "BellowsAwait"
  override def children: Seq[SparkPlan] = underlying +: smallSide.stages

  override protected def withNewChildrenInternal(newChildren: IndexedSeq[SparkPlan]): SparkPlan =
    copy(underlying = newChildren.head)
}

package dev.bellows.optimizer.stages

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.catalyst.plans.physical.{
  BroadcastPartitioning,
  Partitioning,
  SinglePartition
}
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.{SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.exchange.{BroadcastExchangeExec, ShuffleExchangeExec}

/**
 * Stands for an exchange whose input is to be computed by the tasks that read it. AQE would make a
 * query stage of a real exchange. Just before the stage is converted, this node turns back into
 * one, so that the conversion still knows where Spark would have read all the rows.
 *
 * @param planned
 *   the partitioning of the exchange that Spark planned
 */
private[bellows] final case class InlinedExchangeExec(planned: Partitioning, child: SparkPlan)
    extends UnaryExecNode {
  override def nodeName: String = "BellowsInlinedExchange"
  override def output: Seq[Attribute] = child.output

  override def outputPartitioning: Partitioning = planned match {
    case _: BroadcastPartitioning => planned
    case _ => SinglePartition
  }

  private def exchange(partitioning: Partitioning, input: SparkPlan): SparkPlan =
    partitioning match {
      case BroadcastPartitioning(mode) => BroadcastExchangeExec(mode, input)
      case _ => ShuffleExchangeExec(partitioning, input)
    }

  /** Dynamic partition pruning looks for a join side that equals the one that Spark planned. */
  override protected def doCanonicalize(): SparkPlan = exchange(planned, child).canonicalized

  override protected def doExecute(): RDD[InternalRow] =
    exchange(outputPartitioning, child).execute()

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

private[bellows] object InlinedExchangeExec {
  private val Inlined = TreeNodeTag[Unit]("bellows.inlined")

  /** Turns each node back into an exchange. One that falls back to Spark runs as it is. */
  def restoreAll(plan: SparkPlan): SparkPlan = plan.mapChildren(restoreAll) match {
    case inlined: InlinedExchangeExec =>
      val exchange = inlined.exchange(inlined.outputPartitioning, inlined.child)
      exchange.setTagValue(Inlined, ())
      exchange
    case other => other
  }

  /** Whether [[restoreAll]] made this exchange. */
  def isInlined(exchange: SparkPlan): Boolean = exchange.getTagValue(Inlined).isDefined
}

package dev.bellows.execution

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.{ColumnarToRowExec, SparkPlan}
import org.apache.spark.sql.execution.adaptive.{AQEShuffleReadExec, ExchangeQueryStageExec}
import org.apache.spark.sql.execution.exchange.ReusedExchangeExec

/** A node that yields batches in the library's memory. */
trait BellowsExec extends SparkPlan {
  final override def supportsColumnar: Boolean = true

  /** For an exchange at the root of a plan, over which AQE allows no transition. */
  override protected def doExecute(): RDD[InternalRow] = ColumnarToRowExec(this).execute()
}

private[bellows] object BellowsExec {

  /** The native node that `plan` is, or that it stands for. */
  def unwrap(plan: SparkPlan): Option[BellowsExec] = plan match {
    case native: BellowsExec => Some(native)
    case stage: ExchangeQueryStageExec => unwrap(stage.plan)
    case reused: ReusedExchangeExec => unwrap(reused.child)
    case read: AQEShuffleReadExec => unwrap(read.child)
    case reread: PartitionMappingExec => unwrap(reread.child)
    case _ => None
  }
}

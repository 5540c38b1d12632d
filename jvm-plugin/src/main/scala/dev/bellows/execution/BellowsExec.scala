package dev.bellows.execution

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.{ColumnarToRowExec, SparkPlan}
import org.apache.spark.sql.execution.adaptive.{AQEShuffleReadExec, ExchangeQueryStageExec}
import org.apache.spark.sql.execution.exchange.ReusedExchangeExec

/** A plan node that outputs batches in native memory. */
trait BellowsExec extends SparkPlan {
  final override def supportsColumnar: Boolean = true

  /** Needed for an exchange at the root of a plan, above which AQE allows no transition to rows. */
  override protected def doExecute(): RDD[InternalRow] = ColumnarToRowExec(this).execute()
}

private[bellows] object BellowsExec {

  /**
   * Returns `plan` if it is native, or else the native node behind wrappers such as a query stage,
   * a reused exchange or a shuffle read.
   */
  def unwrap(plan: SparkPlan): Option[BellowsExec] = plan match {
    case native: BellowsExec => Some(native)
    case stage: ExchangeQueryStageExec => unwrap(stage.plan)
    case reused: ReusedExchangeExec => unwrap(reused.child)
    case read: AQEShuffleReadExec => unwrap(read.child)
    case mapping: PartitionMappingExec => unwrap(mapping.child)
    case _ => None
  }
}

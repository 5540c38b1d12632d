package dev.bellows.execution

import org.apache.spark.TaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.catalyst.expressions.{Attribute, SortOrder}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{RowToColumnarTransition, SparkPlan}
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.vector.RowsToBatches

/**
 * Converts rows to batches directly in native memory. The output of Spark's `RowToColumnarExec`
 * would have to be copied a second time.
 */
case class BellowsRowToColumnarExec(child: SparkPlan)
    extends RowToColumnarTransition
    with BellowsExec {
  override def output: Seq[Attribute] = child.output
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = {
    val types = output.map(_.dataType).toList
    ShuffleAccess.mapPartitions(child.execute())(RowsToBatches(_, types, TaskContext.get()))
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

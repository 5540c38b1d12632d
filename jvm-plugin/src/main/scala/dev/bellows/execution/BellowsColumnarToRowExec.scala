package dev.bellows.execution

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, SortOrder}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{ColumnarToRowTransition, SparkPlan}

import dev.bellows.runtime.BatchConversions

/**
 * Converts batches to rows by having the native library write `UnsafeRow`s, which the JVM reads in
 * place.
 *
 * This replaces Spark's `ColumnarToRowExec` for nested values, and for rows with too many fields
 * for whole-stage codegen, both of which Spark would copy one field at a time. At the root of a
 * query it also avoids compiling Java code.
 */
case class BellowsColumnarToRowExec(child: SparkPlan) extends ColumnarToRowTransition {
  override def output: Seq[Attribute] = child.output
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering

  override protected def doExecute(): RDD[InternalRow] = {
    val numFields = output.length
    val encoded = StageWriter.run(this)(writer =>
      BatchConversions.addBytesOperator(writer.child(child), writer)(BatchConversions.unsafeRows))
    ShuffleAccess.mapPartitions(encoded)(BatchConversions.readUnsafeRows(_, numFields))
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

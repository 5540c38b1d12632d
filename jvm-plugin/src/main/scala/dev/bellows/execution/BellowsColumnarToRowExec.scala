package dev.bellows.execution

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, SortOrder}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{ColumnarToRowTransition, SparkPlan}

import dev.bellows.runtime.BatchConversions

/**
 * Has the library write `UnsafeRow`s, and points at them. It is for nested values, and for rows with too
 * many fields for whole-stage codegen, both of which Spark's transition would copy a field at a time.
 * It also spares a query's result the compiling of Java code.
 */
case class BellowsColumnarToRowExec(child: SparkPlan) extends ColumnarToRowTransition {
  override def output: Seq[Attribute] = child.output
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering

  override protected def doExecute(): RDD[InternalRow] = {
    val fields = output.length
    val encoded = StageWriter.run(this)(writer =>
      BatchConversions.asBytes(writer.child(child), writer)(BatchConversions.unsafeRows))
    ShuffleAccess.map(encoded)(BatchConversions.pointAt(_, fields))
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

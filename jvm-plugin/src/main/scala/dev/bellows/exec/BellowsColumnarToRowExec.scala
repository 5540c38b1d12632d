package dev.bellows.exec

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{
  Attribute,
  AttributeReference,
  SortOrder,
  UnsafeRow
}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{ColumnarToRowTransition, SparkPlan}
import org.apache.spark.sql.types.BinaryType

import dev.bellows.proto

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
    val encoded = StageWriter.run(this) { writer =>
      writer.add(Seq(writer.child(child)), Seq(AttributeReference("row", BinaryType)())) {
        (operator, _) =>
          operator.setUnsafeRows(proto.UnsafeRows.getDefaultInstance)
      }
    }
    ShuffleAccess.map(encoded) { batches =>
      val row = new UnsafeRow(fields)
      for (batch <- batches; index <- Iterator.range(0, batch.numRows)) yield {
        val bytes = batch.column(0).getUTF8String(index)
        row.pointTo(bytes.getBaseObject, bytes.getBaseOffset, bytes.numBytes)
        row: InternalRow
      }
    }
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

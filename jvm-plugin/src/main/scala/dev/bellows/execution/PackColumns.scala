package dev.bellows.execution

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.expressions.{
  Attribute,
  AttributeSet,
  NamedExpression,
  SortOrder
}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.proto
import dev.bellows.runtime.NativeMetrics
import dev.bellows.serde.{ExpressionWriter, OperatorRef, PlanWriter}

/** A node that only carries rows to or from one of Spark's. */
trait PythonTransition extends SparkPlan

/** Computes a Python function's arguments, and puts all of the child's columns in one, of blocks. */
case class BellowsPackColumnsExec(
    blocks: Attribute,
    arguments: Seq[NamedExpression],
    child: SparkPlan)
    extends UnaryExecNode
    with BellowsExec
    with PythonTransition {
  override def output: Seq[Attribute] = blocks +: arguments.map(_.toAttribute)
  override def producedAttributes: AttributeSet = AttributeSet(blocks)
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override lazy val metrics: Map[String, SQLMetric] = NativeMetrics.ofOperator(sparkContext)

  private[bellows] def write(writer: PlanWriter): OperatorRef = {
    val all = writer.project(writer.child(child), child.output ++ arguments, Nil)
    writer.add(Seq(all), output)((operator, _) =>
      operator.setPackColumns(proto.PackColumns.newBuilder.setColumns(child.output.length)))
  }

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] =
    StageWriter.run(this)(writer => writer.measured(metrics)(write(writer)))

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

/** Joins the columns in the child's blocks to its last `results`, and drops the arguments between. */
case class BellowsUnpackColumnsExec(packed: Seq[Attribute], results: Int, child: SparkPlan)
    extends UnaryExecNode
    with BellowsExec
    with PythonTransition {
  override def output: Seq[Attribute] = packed ++ child.output.takeRight(results)
  override def producedAttributes: AttributeSet = AttributeSet(packed)
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override lazy val metrics: Map[String, SQLMetric] = NativeMetrics.ofOperator(sparkContext)

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = StageWriter.run(this) { writer =>
    writer.measured(metrics) {
      val kept = 0 +: child.output.indices.takeRight(results)
      val spec = proto.UnpackColumns.newBuilder
      packed.foreach(column => spec.addTypes(ExpressionWriter.typeOf(column.dataType)))
      val input = writer.select(writer.child(child), kept, kept.map(child.output))
      writer.add(Seq(input), output)((operator, _) => operator.setUnpackColumns(spec))
    }
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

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

/** Marks a node that only moves data to or from Spark's Python UDF operator. */
trait PythonTransition extends SparkPlan

/**
 * Prepares the input of Spark's Python UDF operator. It computes the UDFs' arguments, and packs all
 * of the child's columns into a single binary column of column blocks, so that Spark does not have
 * to convert them. [[BellowsUnpackColumnsExec]] restores the columns afterwards.
 */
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
  override lazy val metrics: Map[String, SQLMetric] = NativeMetrics.forOperator(sparkContext)

  private[bellows] def write(writer: PlanWriter): OperatorRef = {
    val projected = writer.project(writer.child(child), child.output ++ arguments, Nil)
    writer.add(Seq(projected), output)((operator, _) =>
      operator.setPackColumns(proto.PackColumns.newBuilder.setColumns(child.output.length)))
  }

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] =
    StageWriter.run(this)(writer => writer.withMetrics(metrics)(write(writer)))

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

/**
 * Undoes [[BellowsPackColumnsExec]] after Spark's Python UDF operator. It outputs the unpacked
 * columns followed by the UDFs' results, and drops the arguments.
 *
 * @param packed
 *   the columns that are packed in the child's first column
 * @param results
 *   how many of the child's last columns are UDF results
 */
case class BellowsUnpackColumnsExec(packed: Seq[Attribute], results: Int, child: SparkPlan)
    extends UnaryExecNode
    with BellowsExec
    with PythonTransition {
  override def output: Seq[Attribute] = packed ++ child.output.takeRight(results)
  override def producedAttributes: AttributeSet = AttributeSet(packed)
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override lazy val metrics: Map[String, SQLMetric] = NativeMetrics.forOperator(sparkContext)

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = StageWriter.run(this) { writer =>
    writer.withMetrics(metrics) {
      val blocksAndResults = 0 +: child.output.indices.takeRight(results)
      val spec = proto.UnpackColumns.newBuilder
      packed.foreach(column => spec.addTypes(ExpressionWriter.typeOf(column.dataType)))
      val input =
        writer.select(writer.child(child), blocksAndResults, blocksAndResults.map(child.output))
      writer.add(Seq(input), output)((operator, _) => operator.setUnpackColumns(spec))
    }
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

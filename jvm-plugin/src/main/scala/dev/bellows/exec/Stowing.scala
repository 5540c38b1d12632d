package dev.bellows.exec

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

import dev.bellows.plan.{ExprWriter, PlanWriter, Written}
import dev.bellows.proto

/** A node that only carries rows to or from one of Spark's. */
trait Passage extends SparkPlan

/** Computes a Python function's arguments, and puts all of the child's columns in one, of blocks. */
case class BellowsStowExec(blocks: Attribute, arguments: Seq[NamedExpression], child: SparkPlan)
    extends UnaryExecNode
    with BellowsExec
    with Passage {
  override def output: Seq[Attribute] = blocks +: arguments.map(_.toAttribute)
  override def producedAttributes: AttributeSet = AttributeSet(blocks)
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override lazy val metrics: Map[String, SQLMetric] = NativeMetrics.ofOperator(sparkContext)

  private[bellows] def write(writer: PlanWriter): Written = {
    val all = writer.project(writer.child(child), child.output ++ arguments, Nil)
    writer.add(Seq(all), output)((operator, _) =>
      operator.setStow(proto.Stow.newBuilder.setColumns(child.output.length)))
  }

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] =
    StageWriter.run(this)(writer => writer.measured(metrics)(write(writer)))

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

/** Joins the columns in the child's blocks to its last `results`, and drops the arguments between. */
case class BellowsUnstowExec(stowed: Seq[Attribute], results: Int, child: SparkPlan)
    extends UnaryExecNode
    with BellowsExec
    with Passage {
  override def output: Seq[Attribute] = stowed ++ child.output.takeRight(results)
  override def producedAttributes: AttributeSet = AttributeSet(stowed)
  override def outputPartitioning: Partitioning = child.outputPartitioning
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override lazy val metrics: Map[String, SQLMetric] = NativeMetrics.ofOperator(sparkContext)

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = StageWriter.run(this) { writer =>
    writer.measured(metrics) {
      val kept = 0 +: child.output.indices.takeRight(results)
      val spec = proto.Unstow.newBuilder
      stowed.foreach(column => spec.addTypes(ExprWriter.typeOf(column.dataType)))
      val input = writer.select(writer.child(child), kept, kept.map(child.output))
      writer.add(Seq(input), output)((operator, _) => operator.setUnstow(spec))
    }
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

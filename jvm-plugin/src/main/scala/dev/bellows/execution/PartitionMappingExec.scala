package dev.bellows.execution

import scala.reflect.ClassTag

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, SortOrder}
import org.apache.spark.sql.catalyst.plans.physical._
import org.apache.spark.sql.execution.{
  CoalescedPartitionSpec,
  ShufflePartitionSpec,
  SparkPlan,
  SQLExecution,
  UnaryExecNode
}
import org.apache.spark.sql.execution.adaptive.AQEShuffleReadExec
import org.apache.spark.sql.execution.exchange.ShuffleExchangeLike
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.runtime.PartitionRDDs

/** A node that hands on its child's rows or batches untouched, in other partitions. */
sealed trait PartitionMappingExec extends UnaryExecNode {
  protected def read[T: ClassTag](whole: => RDD[T]): RDD[T]

  final override def output: Seq[Attribute] = child.output
  final override def supportsColumnar: Boolean = child.supportsColumnar
  final override def vectorTypes: Option[Seq[String]] = child.vectorTypes
  final override protected def doExecute(): RDD[InternalRow] = read(child.execute())
  final override protected def doExecuteColumnar(): RDD[ColumnarBatch] = read(
    child.executeColumnar())
}

/** Partition `i` is the child's partition `sources(i)`, which is computed again for each. */
final case class RepeatExec(child: SparkPlan, sources: Seq[Int]) extends PartitionMappingExec {
  private def repeated = sources.groupBy(identity).values.map(_.length).filter(_ > 1)

  override def nodeName: String = "BellowsRepeat"
  override def outputPartitioning: Partitioning = UnknownPartitioning(sources.length)
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override def stringArgs: Iterator[Any] = Iterator(
    s"${repeated.size} partitions for ${repeated.sum} pieces")

  override lazy val metrics: Map[String, SQLMetric] = Map(
    "repeatedPartitions" -> SQLMetrics.createMetric(sparkContext, "number of repeated partitions"),
    "repeats" -> SQLMetrics.createMetric(sparkContext, "number of times that they are read")
  )

  override protected def read[T: ClassTag](whole: => RDD[T]): RDD[T] = {
    metrics("repeatedPartitions").set(repeated.size.toLong)
    metrics("repeats").set(repeated.sum.toLong)
    val execution = sparkContext.getLocalProperty(SQLExecution.EXECUTION_ID_KEY)
    SQLMetrics.postDriverMetricUpdates(sparkContext, execution, metrics.values.toSeq)
    PartitionRDDs.repeated(whole, sources.toVector)
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

/** Reads an exchange inside a stage in the `ranges` that AQE chose for the stage, if it chose any. */
final case class ReshuffleExec(child: SparkPlan, ranges: Seq[CoalescedBoundary])
    extends PartitionMappingExec {
  override def nodeName: String = "BellowsReshuffle"
  override def stringArgs: Iterator[Any] = Iterator(
    s"${outputPartitioning.numPartitions} partitions")

  override def outputPartitioning: Partitioning = child.outputPartitioning match {
    case hash: HashPartitioning if ranges.nonEmpty => CoalescedHashPartitioning(hash, ranges)
    case other => other
  }

  override protected def read[T: ClassTag](whole: => RDD[T]): RDD[T] =
    if (ranges.isEmpty) whole
    else {
      val specs =
        ranges.map(range => CoalescedPartitionSpec(range.startReducerIndex, range.endReducerIndex))
      child
        .asInstanceOf[ShuffleExchangeLike]
        .getShuffleRDD(specs.toArray[ShufflePartitionSpec])
        .asInstanceOf[RDD[T]]
    }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

private[bellows] object PartitionMappingExec {

  /** For each partition of a join's side, a value that is equal for those that hold the same rows. */
  def contents(node: SparkPlan): Option[Seq[Any]] = node match {
    case read: AQEShuffleReadExec => Some(read.partitionSpecs)
    case repeat: RepeatExec => Some(repeat.sources)
    case _ =>
      val inputs = node.children
        .filterNot(_.outputPartitioning.isInstanceOf[BroadcastPartitioning])
        .map(contents)
      if (inputs.contains(None)) None else inputs.flatten.reduceOption[Seq[Any]](_.zip(_))
  }
}

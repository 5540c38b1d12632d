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

/** A node that passes its child's rows or batches through, but rearranges their partitions. */
sealed trait PartitionMappingExec extends UnaryExecNode {
  protected def rearrange[T: ClassTag](childRdd: => RDD[T]): RDD[T]

  final override def output: Seq[Attribute] = child.output
  final override def supportsColumnar: Boolean = child.supportsColumnar
  final override def vectorTypes: Option[Seq[String]] = child.vectorTypes
  final override protected def doExecute(): RDD[InternalRow] = rearrange(child.execute())
  final override protected def doExecuteColumnar(): RDD[ColumnarBatch] = rearrange(
    child.executeColumnar())
}

/**
 * Repeats partitions of a join's input, to pair them with the splits of a skewed partition. Output
 * partition `i` is the child's partition `sources(i)`, which is recomputed each time.
 */
final case class RepeatExec(child: SparkPlan, sources: Seq[Int]) extends PartitionMappingExec {
  private def repeatCounts = sources.groupBy(identity).values.map(_.length).filter(_ > 1)

  override def nodeName: String = "BellowsRepeat"
  override def outputPartitioning: Partitioning = UnknownPartitioning(sources.length)
  override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  override def stringArgs: Iterator[Any] = Iterator(
    s"${repeatCounts.size} partitions for ${repeatCounts.sum} pieces")

  override lazy val metrics: Map[String, SQLMetric] = Map(
    "repeatedPartitions" -> SQLMetrics.createMetric(sparkContext, "number of repeated partitions"),
    "repeats" -> SQLMetrics.createMetric(sparkContext, "number of times that they are read")
  )

  override protected def rearrange[T: ClassTag](childRdd: => RDD[T]): RDD[T] = {
    metrics("repeatedPartitions").set(repeatCounts.size.toLong)
    metrics("repeats").set(repeatCounts.sum.toLong)
    val executionId = sparkContext.getLocalProperty(SQLExecution.EXECUTION_ID_KEY)
    SQLMetrics.postDriverMetricUpdates(sparkContext, executionId, metrics.values.toSeq)
    PartitionRDDs.repeated(childRdd, sources.toVector)
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

/**
 * Reads a shuffle that the skew rule added inside a query stage, where AQE does not coalesce it.
 * Each task reads one of `ranges`, or a single reduce partition if `ranges` is empty. The skew rule
 * derives the ranges from how AQE coalesced the stage's other shuffles.
 */
final case class ReshuffleExec(child: SparkPlan, ranges: Seq[CoalescedBoundary])
    extends PartitionMappingExec {
  override def nodeName: String = "BellowsReshuffle"
  override def stringArgs: Iterator[Any] = Iterator(
    s"${outputPartitioning.numPartitions} partitions")

  override def outputPartitioning: Partitioning = child.outputPartitioning match {
    case hash: HashPartitioning if ranges.nonEmpty => CoalescedHashPartitioning(hash, ranges)
    case other => other
  }

  override protected def rearrange[T: ClassTag](childRdd: => RDD[T]): RDD[T] =
    if (ranges.isEmpty) childRdd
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

  /**
   * Returns an id for each partition of a join's input, such that partitions with equal ids hold
   * the same rows. `None` if that cannot be determined.
   */
  def contentIds(node: SparkPlan): Option[Seq[Any]] = node match {
    case shuffleRead: AQEShuffleReadExec => Some(shuffleRead.partitionSpecs)
    case repeat: RepeatExec => Some(repeat.sources)
    case _ =>
      val inputs = node.children
        .filterNot(_.outputPartitioning.isInstanceOf[BroadcastPartitioning])
        .map(contentIds)
      // A partition's id combines the ids of that partition in all the inputs that are not
      // broadcast.
      if (inputs.contains(None)) None else inputs.flatten.reduceOption[Seq[Any]](_.zip(_))
  }
}

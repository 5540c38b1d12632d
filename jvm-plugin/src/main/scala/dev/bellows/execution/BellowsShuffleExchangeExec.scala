package dev.bellows.execution

import scala.concurrent.Future

import org.apache.spark.RangePartitioner
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.{Shim, ShuffleAccess, TaskChecksum}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{AttributeReference, BoundReference, SortOrder}
import org.apache.spark.sql.catalyst.expressions.codegen.LazilyGeneratedOrdering
import org.apache.spark.sql.catalyst.plans.logical.Statistics
import org.apache.spark.sql.catalyst.plans.physical.{
  Partitioning,
  RangePartitioning,
  RoundRobinPartitioning
}
import org.apache.spark.sql.execution.{ShufflePartitionSpec, SparkPlan}
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.exchange.{Exchange, ShuffleExchangeLike, ShuffleOrigin}
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.runtime.{ColumnBlocks, NativeMetrics}
import dev.bellows.serde.PartitioningWriter
import dev.bellows.shuffle.{BlockShuffle, ShuffleRowCounts}

/** A shuffle of column blocks, which sends each row to the same partition as Spark's would. */
case class BellowsShuffleExchangeExec(
    override val outputPartitioning: Partitioning,
    child: SparkPlan,
    shuffleOrigin: ShuffleOrigin,
    advisoryPartitionSize: Option[Long])
    extends ShuffleExchangeLike
    with BellowsExec {
  override def nodeName: String = "BellowsExchange"

  private lazy val nativeMetrics = NativeMetrics.forExchange(sparkContext)
  private lazy val shuffleMetrics = BlockShuffle.metrics(sparkContext)
  override lazy val metrics: Map[String, SQLMetric] = nativeMetrics ++ shuffleMetrics

  @transient private lazy val shuffle: BlockShuffle = {
    val (bounds, partitions) = outputPartitioning match {
      case RangePartitioning(order, count) =>
        val bounds = sampleBounds(order, count)
        (bounds, bounds.length + 1)
      case other => (Nil, other.numPartitions)
    }
    val roundRobinPartitions =
      Some(partitions).filter(_ > 1 && outputPartitioning.isInstanceOf[RoundRobinPartitioning])
    val checksum = Shim.when(wantsChecksum)(new TaskChecksum)
    val mapOutput = StageWriter.run(this, roundRobinPartitions, checksum) { writer =>
      writer.withMetrics(nativeMetrics)(
        PartitioningWriter
          .write(
            writer.child(child),
            outputPartitioning,
            bounds,
            writer,
            BlockShuffle.blockOptions.copy(checksum = checksum.isDefined)))
    }
    new BlockShuffle(
      mapOutput,
      partitions,
      output,
      conf,
      Some(shuffleMetrics),
      isOrderSensitive = roundRobinPartitions.isDefined && !conf.sortBeforeRepartition,
      checksum = checksum)
  }

  /**
   * Whether to checksum the map output, so that Spark can detect a retry that wrote different rows.
   *
   * A deterministic stage with a native partial aggregate is not checksummed. The rows that such an
   * aggregate outputs depend on the memory that it had, although their totals do not. Spark would
   * treat the difference as non-determinism, and might abort the job.
   */
  private def wantsChecksum: Boolean = {
    def nodesInStage(node: SparkPlan): Seq[SparkPlan] = node match {
      case _: Exchange => Nil
      case _ => node +: node.children.flatMap(nodesInStage)
    }
    val hasPartialAggregate = nodesInStage(child).exists {
      case BellowsOperatorExec(aggregate: BaseAggregateExec, _, _) =>
        // Only a partial aggregate accepts any distribution of its input.
        aggregate.requiredChildDistributionExpressions.isEmpty
      case _ => false
    }
    Shim.checksumsShuffles(conf) &&
    (!hasPartialAggregate || (this +: nodesInStage(child)).exists(
      _.expressions.exists(!_.deterministic)))
  }

  /** Samples the sort keys with Spark's `RangePartitioner`, to get the same bounds as Spark. */
  private def sampleBounds(order: Seq[SortOrder], count: Int): Seq[InternalRow] = {
    val columns = order.map(key => AttributeReference("key", key.dataType)())
    val keys = StageWriter.run(this)(writer =>
      writer.project(writer.child(child), order.map(_.child), columns))
    val types = order.map(_.dataType).toArray
    // `RangePartitioner` takes key-value pairs, and reads only the keys.
    val rows = ShuffleAccess.mapPartitions(keys)(ColumnBlocks.copyToRows(types, _).map((_, null)))
    implicit val ordering: Ordering[InternalRow] = new LazilyGeneratedOrdering(
      order.zipWithIndex.map { case (key, index) =>
        key.copy(child = BoundReference(index, key.dataType, key.nullable))
      })
    ShuffleAccess.rangeBounds(
      new RangePartitioner(count, rows, true, conf.rangeExchangeSampleSizePerPartition))
  }

  @transient override lazy val mapOutputStatisticsFuture: Future[ShuffleAccess.Statistics] =
    ShuffleAccess.runMapStage(shuffle.dependency)

  private[bellows] def rowCounts: ShuffleRowCounts = shuffle.rowCounts

  override def numMappers: Int = shuffle.dependency.rdd.getNumPartitions
  override def numPartitions: Int = shuffle.dependency.partitioner.numPartitions
  def shuffleId: Int = shuffle.dependency.shuffleId
  override def getShuffleRDD(specs: Array[ShufflePartitionSpec]): RDD[_] = shuffle.read(specs)

  /** The count must be of rows and not of blocks, because AQE removes operators based on it. */
  override def runtimeStatistics: Statistics =
    Statistics(metrics("dataSize").value, Some(metrics("writtenRows").value))

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = shuffle.read()

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

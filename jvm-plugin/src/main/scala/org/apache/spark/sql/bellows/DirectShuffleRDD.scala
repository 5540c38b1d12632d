package org.apache.spark.sql.bellows

import org.apache.spark.{Partition, SparkConf, SparkEnv, TaskContext}
import org.apache.spark.internal.config.SHUFFLE_COMPRESS
import org.apache.spark.serializer.{JavaSerializer, SerializerManager}
import org.apache.spark.shuffle.{BaseShuffleHandle, BlockStoreShuffleReader}
import org.apache.spark.shuffle.sort.SortShuffleManager
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLShuffleReadMetricsReporter}

/** Reads what [[DirectShuffleWriter]] wrote, with Spark's own reader but without its codec. */
private final class DirectShuffleRDD(
    @transient private val shuffle: ShuffleAccess.Dependency,
    sqlMetrics: Map[String, SQLMetric],
    specs: Array[ShufflePartitionSpec])
    extends ShuffledRowRDD(shuffle, sqlMetrics, specs) {

  override def compute(split: Partition, context: TaskContext): Iterator[InternalRow] = {
    val (startMap, endMap, start, end) = specs(split.index) match {
      case spec: CoalescedPartitionSpec =>
        (0, Int.MaxValue, spec.startReducerIndex, spec.endReducerIndex)
      case spec: PartialReducerPartitionSpec =>
        (spec.startMapIndex, spec.endMapIndex, spec.reducerIndex, spec.reducerIndex + 1)
      case spec: PartialMapperPartitionSpec =>
        (spec.mapIndex, spec.mapIndex + 1, spec.startReducerIndex, spec.endReducerIndex)
      case spec: CoalescedMapperPartitionSpec =>
        (spec.startMapIndex, spec.endMapIndex, 0, spec.numReducers)
    }
    val tracker = SparkEnv.get.mapOutputTracker
    val taskMetrics = context.taskMetrics().createTempShuffleReadMetrics()
    new BlockStoreShuffleReader(
      new BaseShuffleHandle(dependency.shuffleId, dependency),
      tracker.getMapSizesByExecutorId(dependency.shuffleId, startMap, endMap, start, end),
      context,
      new SQLShuffleReadMetricsReporter(taskMetrics, sqlMetrics),
      DirectShuffleRDD.withoutCodec,
      shouldBatchFetch = SortShuffleManager.canUseBatchFetch(start, end, context)
    ).read().map(_._2)
  }
}

private object DirectShuffleRDD {

  /** The reader uses its `SerializerManager` only to wrap each stream that it has fetched. */
  private lazy val withoutCodec = {
    val conf = new SparkConf(false).set(SHUFFLE_COMPRESS, false)
    new SerializerManager(new JavaSerializer(conf), conf)
  }
}

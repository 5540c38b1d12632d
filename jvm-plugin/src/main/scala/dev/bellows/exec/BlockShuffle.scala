package dev.bellows.exec

import org.apache.spark.SparkContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.execution.{CoalescedPartitionSpec, ShuffledRowRDD, ShufflePartitionSpec}
import org.apache.spark.sql.execution.metric.{
  SQLMetric,
  SQLShuffleReadMetricsReporter,
  SQLShuffleWriteMetricsReporter
}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.vectorized.ColumnarBatch

/** Sends a native `Partition` operator's blocks through the user's shuffle manager. */
private[exec] final class BlockShuffle(
    written: RDD[ColumnarBatch],
    partitions: Int,
    output: Seq[Attribute],
    conf: SQLConf,
    givenMetrics: Option[Map[String, SQLMetric]] = None,
    isOrderSensitive: Boolean = false) {
  private val metrics = givenMetrics.getOrElse(BlockShuffle.metrics(written.context))

  val dependency: ShuffleAccess.Dependency = {
    val records = ShuffleAccess.map(written, isOrderSensitive)(BlockShuffle.records)
    ShuffleAccess.dependency(
      records,
      partitions,
      new BlockSerializer,
      metrics.filter(_._1.startsWith("shuffle")))
  }

  def read(specs: Array[ShufflePartitionSpec] = Array.tabulate(partitions)(i =>
    CoalescedPartitionSpec(i, i + 1))): RDD[ColumnarBatch] = {
    val decoder = Blocks.Decoder(output, conf)
    ShuffleAccess.map(new ShuffledRowRDD(dependency, metrics, specs))(decoder(_))
  }
}

private[exec] object BlockShuffle {
  def metrics(context: SparkContext): Map[String, SQLMetric] =
    SQLShuffleReadMetricsReporter.createShuffleReadMetrics(context) ++
      SQLShuffleWriteMetricsReporter.createShuffleWriteMetrics(context)

  private def records(batches: Iterator[ColumnarBatch]): Iterator[Product2[Int, InternalRow]] =
    Blocks.written(batches).map { case (partition, block) => (partition, Blocks.record(block)) }
}

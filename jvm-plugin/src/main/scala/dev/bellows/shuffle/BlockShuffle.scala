package dev.bellows.shuffle

import org.apache.spark.{SparkContext, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.{ShuffleAccess, TaskChecksum}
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

import dev.bellows.runtime.ColumnBlocks

/** Sends a native `Partition` operator's blocks through the user's shuffle manager. */
private[bellows] final class BlockShuffle(
    written: RDD[ColumnarBatch],
    partitions: Int,
    output: Seq[Attribute],
    conf: SQLConf,
    givenMetrics: Option[Map[String, SQLMetric]] = None,
    isOrderSensitive: Boolean = false,
    checksum: Option[TaskChecksum] = None) {
  private val metrics = givenMetrics.getOrElse(BlockShuffle.metrics(written.context))

  val rowCounts = new ShuffleRowCounts(partitions)
  written.context.register(rowCounts)

  val dependency: ShuffleAccess.Dependency = {
    val (ofWriting, counts) = (metrics.filter(_._1.startsWith("shuffle")), rowCounts)
    val records =
      ShuffleAccess.map(written, isOrderSensitive)(BlockShuffle.records(_, ofWriting, counts))
    ShuffleAccess.dependency(records, partitions, new BlockSerializer, ofWriting, checksum)
  }

  def read(specs: Array[ShufflePartitionSpec] = Array.tabulate(partitions)(i =>
    CoalescedPartitionSpec(i, i + 1))): RDD[ColumnarBatch] = {
    val (decoder, all) = (ColumnBlocks.decoder(output, conf), metrics)
    ShuffleAccess.map(new ShuffledRowRDD(dependency, all, specs)) { records =>
      val count = ShuffleAccess.recordsRead(all)
      decoder(records.map { record =>
        count(BlockShuffle.uncountedRows(record.getBinary(0)))
        record
      })
    }
  }
}

private[bellows] object BlockShuffle {
  def metrics(context: SparkContext): Map[String, SQLMetric] =
    SQLShuffleReadMetricsReporter.createShuffleReadMetrics(context) ++
      SQLShuffleWriteMetricsReporter.createShuffleWriteMetrics(context)

  /** Spark counts a block as one record, and users take records for rows. */
  private def uncountedRows(block: Array[Byte]): Long = ColumnBlocks.rowsIn(block) - 1L

  private def records(
      batches: Iterator[ColumnarBatch],
      metrics: Map[String, SQLMetric],
      counts: ShuffleRowCounts): Iterator[Product2[Int, InternalRow]] = {
    val (count, rows) = (ShuffleAccess.recordsWritten(metrics), new Array[Long](counts.partitions))
    TaskContext
      .get()
      .addTaskCompletionListener[Unit](task => counts.add((task.partitionId(), rows)))
    ColumnBlocks.written(batches).map { case (partition, block) =>
      count(uncountedRows(block))
      rows(partition) += ColumnBlocks.rowsIn(block)
      (partition, ColumnBlocks.record(block))
    }
  }
}

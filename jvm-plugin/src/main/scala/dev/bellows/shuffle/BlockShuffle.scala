package dev.bellows.shuffle

import org.apache.spark.{Partition, SparkContext, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.{ShuffleAccess, TaskChecksum}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.execution.{CoalescedPartitionSpec, ShufflePartitionSpec}
import org.apache.spark.sql.execution.metric.{
  SQLMetric,
  SQLShuffleReadMetricsReporter,
  SQLShuffleWriteMetricsReporter
}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.runtime.{BatchConversions, ColumnBlocks}
import dev.bellows.runtime.BatchConversions.Conversion
import dev.bellows.serde.BlockOptions

/**
 * Shuffles the column blocks of a native `Partition` operator through the user's shuffle manager.
 *
 * @param mapOutput
 *   batches of (partition id, block) records
 * @param exchangeMetrics
 *   the exchange's shuffle metrics, or `None` for a shuffle that has no node in the plan
 * @param isOrderSensitive
 *   whether a row's partition depends on the input order, as in an unsorted round-robin shuffle
 */
private[bellows] final class BlockShuffle(
    mapOutput: RDD[ColumnarBatch],
    partitions: Int,
    output: Seq[Attribute],
    conf: SQLConf,
    exchangeMetrics: Option[Map[String, SQLMetric]] = None,
    isOrderSensitive: Boolean = false,
    checksum: Option[TaskChecksum] = None) {
  private val metrics = exchangeMetrics.getOrElse(BlockShuffle.metrics(mapOutput.context))

  val rowCounts = new ShuffleRowCounts(partitions)
  mapOutput.context.register(rowCounts)

  val dependency: ShuffleAccess.Dependency = {
    // Local values, so that the closure does not capture `this`.
    val writeMetrics = metrics.filter(_._1.startsWith("shuffle"))
    val counts = rowCounts
    val records =
      ShuffleAccess.mapPartitions(mapOutput, isOrderSensitive)(
        BlockShuffle.records(_, writeMetrics, counts))
    ShuffleAccess.dependency(records, partitions, new BlockSerializer, writeMetrics, checksum)
  }

  /** Reads the shuffle's output. By default there is one task for each reduce partition. */
  def read(specs: Array[ShufflePartitionSpec] = Array.tabulate(partitions)(i =>
    CoalescedPartitionSpec(i, i + 1))): RDD[ColumnarBatch] = {
    val readMetrics = metrics
    val blocks =
      ShuffleAccess.mapPartitions(ShuffleAccess.read(dependency, readMetrics, specs)) { records =>
        val countRecords = ShuffleAccess.recordsReadCounter(readMetrics)
        val counted = records.map { record =>
          countRecords(BlockShuffle.uncountedRows(record.getBinary(0)))
          record
        }
        ColumnBlocks.asBatches(counted, TaskContext.get())
      }
    new DecodedRDD(blocks, BatchConversions(conf)(_.decodedInput(output)))
  }
}

/**
 * The rows of a shuffle. A native plan that reads them takes the `blocks`, and decodes them itself.
 */
private[bellows] final class DecodedRDD(val blocks: RDD[ColumnarBatch], decode: Conversion)
    extends RDD[ColumnarBatch](blocks) {
  override protected def getPartitions: Array[Partition] = blocks.partitions

  override def compute(split: Partition, context: TaskContext): Iterator[ColumnarBatch] =
    decode(blocks.iterator(split, context))
}

private[bellows] object BlockShuffle {

  /** How the `Partition` operator of a shuffle must output its blocks. */
  def blockOptions: BlockOptions = BlockOptions(
    compresses = ShuffleAccess.isDirect && ShuffleAccess.isCompressed,
    holdsBlocks = ShuffleAccess.isDirect)

  def metrics(context: SparkContext): Map[String, SQLMetric] =
    SQLShuffleReadMetricsReporter.createShuffleReadMetrics(context) ++
      SQLShuffleWriteMetricsReporter.createShuffleWriteMetrics(context)

  /**
   * Spark counts a block as one record, but users read the record metrics as row counts. This is
   * the difference, which has to be added for each block.
   */
  private def uncountedRows(block: Array[Byte]): Long = ColumnBlocks.rowCount(block) - 1L

  private def records(
      batches: Iterator[ColumnarBatch],
      metrics: Map[String, SQLMetric],
      counts: ShuffleRowCounts): Iterator[Product2[Int, InternalRow]] = {
    val countRecords = ShuffleAccess.recordsWrittenCounter(metrics)
    val rowsByPartition = new Array[Long](counts.partitions)
    TaskContext
      .get()
      .addTaskCompletionListener[Unit](task => counts.add((task.partitionId(), rowsByPartition)))
    ColumnBlocks.partitionedBlocks(batches).map { case (partition, block) =>
      countRecords(uncountedRows(block))
      rowsByPartition(partition) += ColumnBlocks.rowCount(block)
      (partition, ColumnBlocks.record(block))
    }
  }
}

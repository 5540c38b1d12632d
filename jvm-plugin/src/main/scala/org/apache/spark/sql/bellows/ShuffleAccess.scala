package org.apache.spark.sql.bellows

import java.io.{InputStream, IOException}

import scala.concurrent.Future
import scala.reflect.ClassTag

import org.apache.spark.{
  MapOutputStatistics,
  MapOutputTracker,
  MapOutputTrackerMaster,
  Partitioner,
  PartitionIdPassthrough,
  RangePartitioner,
  ShuffleDependency,
  SparkEnv,
  TaskContext
}
import org.apache.spark.io.CompressionCodec
import org.apache.spark.rdd.RDD
import org.apache.spark.serializer.Serializer
import org.apache.spark.shuffle.{
  BaseShuffleHandle,
  FetchFailedException,
  ShuffleHandle,
  ShuffleWriteProcessor
}
import org.apache.spark.shuffle.sort.{SerializedShuffleHandle, SortShuffleManager}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.exchange.ShuffleExchangeExec
import org.apache.spark.sql.execution.metric.{
  SQLMetric,
  SQLShuffleReadMetricsReporter,
  SQLShuffleWriteMetricsReporter
}
import org.apache.spark.storage.{
  BlockId,
  BlockManagerId,
  ShuffleBlockBatchId,
  ShuffleBlockChunkId,
  ShuffleBlockId
}
import org.apache.spark.util.random.XORShiftRandom

/** The `private[spark]` parts of shuffles and partitioning that the plugin needs. */
object ShuffleAccess {
  type Dependency = ShuffleDependency[Int, InternalRow, InternalRow]
  type Statistics = MapOutputStatistics

  /** The records' keys are their partitions. */
  def dependency(
      records: RDD[Product2[Int, InternalRow]],
      partitions: Int,
      serializer: Serializer,
      writeMetrics: Map[String, SQLMetric],
      checksum: Option[TaskChecksum]): Dependency = {
    val parts = Parts(
      records,
      new PartitionIdPassthrough(partitions),
      serializer,
      ShuffleExchangeExec.createShuffleWriteProcessor(writeMetrics),
      checksum
    )
    val isStock = Seq("sort", "tungsten-sort", classOf[SortShuffleManager].getName)
      .exists(SparkEnv.get.conf.get("spark.shuffle.manager", "sort").equalsIgnoreCase)
    if (isStock && partitions > 1) new OneFile(parts) else new BlockDependency(parts)
  }

  private[bellows] final case class Parts(
      records: RDD[Product2[Int, InternalRow]],
      partitioner: Partitioner,
      serializer: Serializer,
      processor: ShuffleWriteProcessor,
      checksum: Option[TaskChecksum])

  /**
   * For few partitions, the stock manager opens a file for each to save sorting its records. Blocks
   * are so few that the files cost more, so this asks for the writer that it uses for many.
   */
  private final class OneFile(parts: Parts) extends BlockDependency(parts) {
    override val shuffleHandle: ShuffleHandle =
      if (SortShuffleManager.canUseSerializedShuffle(this))
        new SerializedShuffleHandle(shuffleId, this)
      else new BaseShuffleHandle(shuffleId, this)
  }

  /** Makes Spark recompute the map output that `stream` is of, if it is from the stock reader. */
  def failFetch(stream: InputStream, cause: IOException): Nothing = {
    def mapIndex = field[Int](stream, "mapIndex")
    def fail(shuffle: Int, map: Long, mapIndex: Int, partition: Int) =
      throw new FetchFailedException(
        field[BlockManagerId](stream, "address"),
        shuffle,
        map,
        mapIndex,
        partition,
        cause)
    if (stream.getClass.getName != "org.apache.spark.storage.BufferReleasingInputStream")
      throw cause
    field[BlockId](stream, "blockId") match {
      case ShuffleBlockId(shuffle, map, partition) => fail(shuffle, map, mapIndex, partition)
      case ShuffleBlockBatchId(shuffle, map, partition, _) =>
        fail(shuffle, map, mapIndex, partition)
      // This makes the driver forget the merged partition, so that a retry reads the original blocks.
      case ShuffleBlockChunkId(shuffle, _, partition, _) =>
        val merged = MapOutputTracker.SHUFFLE_PUSH_MAP_ID
        fail(shuffle, merged.toLong, merged, partition)
      case _ => throw cause
    }
  }

  private def field[T](owner: AnyRef, name: String): T = {
    val field = owner.getClass.getDeclaredField(name)
    field.setAccessible(true)
    field.get(owner).asInstanceOf[T]
  }

  /** What adds to the running task's count, and to the exchange's. */
  def recordsWritten(metrics: Map[String, SQLMetric]): Long => Unit = {
    val ofTask = TaskContext.get().taskMetrics().shuffleWriteMetrics
    new SQLShuffleWriteMetricsReporter(ofTask, metrics).incRecordsWritten
  }

  def recordsRead(metrics: Map[String, SQLMetric]): Long => Unit = {
    val ofTask = TaskContext.get().taskMetrics().createTempShuffleReadMetrics()
    new SQLShuffleReadMetricsReporter(ofTask, metrics).incRecordsRead
  }

  def codec: CompressionCodec = CompressionCodec.createCodec(SparkEnv.get.conf)

  /** AQE takes null for the statistics of a stage without tasks. */
  def runMapStage(dependency: Dependency): Future[Statistics] =
    if (dependency.rdd.getNumPartitions == 0) Future.successful(null)
    else dependency.rdd.context.submitMapStage(dependency)

  /** The size of one partition's block from each map task, unless some have been lost. */
  def blockSizes(shuffleId: Int, partition: Int): Option[Seq[Long]] = {
    val tracker = SparkEnv.get.mapOutputTracker.asInstanceOf[MapOutputTrackerMaster]
    tracker.shuffleStatuses(shuffleId).withMapStatuses { statuses =>
      if (statuses.contains(null)) None
      else Some(statuses.map(_.getSizeForBlock(partition)).toVector)
    }
  }

  def map[A, B: ClassTag](rdd: RDD[A], isOrderSensitive: Boolean = false)(
      f: Iterator[A] => Iterator[B]): RDD[B] =
    rdd.mapPartitionsWithIndexInternal((_, items) => f(items), isOrderSensitive = isOrderSensitive)

  def roundRobinStart(mapPartition: Int, partitions: Int): Int =
    new XORShiftRandom(mapPartition.toLong).nextInt(partitions)

  /** Spark keeps the bounds to itself, and its sampler is the only way to get the same ones. */
  def bounds(partitioner: RangePartitioner[InternalRow, _]): Seq[InternalRow] =
    field[Array[InternalRow]](partitioner, "rangeBounds").toSeq
}

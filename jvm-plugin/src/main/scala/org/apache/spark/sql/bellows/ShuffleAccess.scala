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
import org.apache.spark.internal.config
import org.apache.spark.io.LZ4CompressionCodec
import org.apache.spark.rdd.RDD
import org.apache.spark.serializer.Serializer
import org.apache.spark.shuffle.{
  BaseShuffleHandle,
  FetchFailedException,
  ShuffleHandle,
  ShuffleWriteProcessor
}
import org.apache.spark.shuffle.sort.{SerializedShuffleHandle, SortShuffleManager}
import org.apache.spark.shuffle.sort.io.LocalDiskShuffleDataIO
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.{ShuffledRowRDD, ShufflePartitionSpec}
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

/** Exposes the `private[spark]` shuffle and partitioning APIs that the plugin needs. */
object ShuffleAccess {
  type Dependency = ShuffleDependency[Int, InternalRow, InternalRow]
  type Statistics = MapOutputStatistics

  private def isSortShuffle = Seq("sort", "tungsten-sort", classOf[SortShuffleManager].getName)
    .exists(SparkEnv.get.conf.get("spark.shuffle.manager", "sort").equalsIgnoreCase)

  /**
   * Whether shuffles are written by [[DirectShuffleWriter]]. That leaves out Spark's writer and its
   * codec, so the user must have asked for nothing that only they can do.
   */
  def isDirect: Boolean = {
    val conf = SparkEnv.get.conf
    val codec = conf.get(config.IO_COMPRESSION_CODEC)
    val isLz4 = Seq("lz4", classOf[LZ4CompressionCodec].getName).exists(codec.equalsIgnoreCase)
    isSortShuffle && (isLz4 || !isCompressed) &&
    conf.get(config.SHUFFLE_IO_PLUGIN_CLASS) == classOf[LocalDiskShuffleDataIO].getName &&
    !Seq(config.IO_ENCRYPTION_ENABLED, config.PUSH_BASED_SHUFFLE_ENABLED, config.SHUFFLE_SYNC)
      .exists(conf.get(_)) && conf.getBoolean("spark.file.transferTo", true)
  }

  def isCompressed: Boolean = SparkEnv.get.conf.get(config.SHUFFLE_COMPRESS)

  /** Creates a shuffle dependency. Each record's key is the id of its reduce partition. */
  def dependency(
      records: RDD[Product2[Int, InternalRow]],
      partitions: Int,
      serializer: Serializer,
      writeMetrics: Map[String, SQLMetric],
      checksum: Option[TaskChecksum]): Dependency = {
    val processor =
      if (isDirect) new DirectShuffleWriter(writeMetrics, checksum)
      else ShuffleExchangeExec.createShuffleWriteProcessor(writeMetrics)
    val partitioner = new PartitionIdPassthrough(partitions)
    val args = DependencyArgs(records, partitioner, serializer, processor, checksum)
    if (isSortShuffle && !isDirect && partitions > 1) new SingleFileDependency(args)
    else new BlockDependency(args)
  }

  /** Reads the records of a shuffle, with one task for each of `specs`. */
  def read(
      dependency: Dependency,
      metrics: Map[String, SQLMetric],
      specs: Array[ShufflePartitionSpec]): RDD[InternalRow] =
    if (isDirect) new DirectShuffleRDD(dependency, metrics, specs)
    else new ShuffledRowRDD(dependency, metrics, specs)

  /** The arguments of `BlockDependency`, which has a separate definition per Spark version. */
  private[bellows] final case class DependencyArgs(
      records: RDD[Product2[Int, InternalRow]],
      partitioner: Partitioner,
      serializer: Serializer,
      processor: ShuffleWriteProcessor,
      checksum: Option[TaskChecksum])

  /**
   * Asks `SortShuffleManager` for its serialised writer, which writes one file per task. With few
   * partitions, the manager would choose its bypass writer, which opens a file per partition to
   * avoid sorting records. A task has so few blocks that those files cost more than the sort.
   */
  private final class SingleFileDependency(args: DependencyArgs) extends BlockDependency(args) {
    override val shuffleHandle: ShuffleHandle =
      if (SortShuffleManager.canUseSerializedShuffle(this))
        new SerializedShuffleHandle(shuffleId, this)
      else new BaseShuffleHandle(shuffleId, this)
  }

  /**
   * Throws a `FetchFailedException`, so that Spark recomputes the map output that `stream` reads.
   * If the stream is not from Spark's built-in shuffle reader, throws `cause` instead.
   */
  def failFetch(stream: InputStream, cause: IOException): Nothing = {
    def mapIndex = readPrivateField[Int](stream, "mapIndex")
    def fail(shuffleId: Int, mapId: Long, mapIndex: Int, partition: Int) =
      throw new FetchFailedException(
        readPrivateField[BlockManagerId](stream, "address"),
        shuffleId,
        mapId,
        mapIndex,
        partition,
        cause)
    if (stream.getClass.getName != "org.apache.spark.storage.BufferReleasingInputStream")
      throw cause
    readPrivateField[BlockId](stream, "blockId") match {
      case ShuffleBlockId(shuffleId, mapId, partition) =>
        fail(shuffleId, mapId, mapIndex, partition)
      case ShuffleBlockBatchId(shuffleId, mapId, partition, _) =>
        fail(shuffleId, mapId, mapIndex, partition)
      // A chunk of a push-based shuffle. `SHUFFLE_PUSH_MAP_ID` makes the driver forget the merged
      // partition, so that the retry reads the original blocks.
      case ShuffleBlockChunkId(shuffleId, _, partition, _) =>
        val merged = MapOutputTracker.SHUFFLE_PUSH_MAP_ID
        fail(shuffleId, merged.toLong, merged, partition)
      case _ => throw cause
    }
  }

  private def readPrivateField[T](owner: AnyRef, name: String): T = {
    val field = owner.getClass.getDeclaredField(name)
    field.setAccessible(true)
    field.get(owner).asInstanceOf[T]
  }

  /** Returns a function that adds to the records-written metrics of the task and the exchange. */
  def recordsWrittenCounter(metrics: Map[String, SQLMetric]): Long => Unit = {
    val taskMetrics = TaskContext.get().taskMetrics().shuffleWriteMetrics
    new SQLShuffleWriteMetricsReporter(taskMetrics, metrics).incRecordsWritten
  }

  def recordsReadCounter(metrics: Map[String, SQLMetric]): Long => Unit = {
    val taskMetrics = TaskContext.get().taskMetrics().createTempShuffleReadMetrics()
    new SQLShuffleReadMetricsReporter(taskMetrics, metrics).incRecordsRead
  }

  /** Submits the map stage. AQE expects null as the statistics of a stage that has no tasks. */
  def runMapStage(dependency: Dependency): Future[Statistics] =
    if (dependency.rdd.getNumPartitions == 0) Future.successful(null)
    else dependency.rdd.context.submitMapStage(dependency)

  /**
   * The size of each map task's block for one partition. `None` if any map output has been lost.
   */
  def blockSizes(shuffleId: Int, partition: Int): Option[Seq[Long]] = {
    val tracker = SparkEnv.get.mapOutputTracker.asInstanceOf[MapOutputTrackerMaster]
    tracker.shuffleStatuses(shuffleId).withMapStatuses { statuses =>
      if (statuses.contains(null)) None
      else Some(statuses.map(_.getSizeForBlock(partition)).toVector)
    }
  }

  /** The total size of a shuffle's blocks. `None` unless all of its map outputs are available. */
  def totalBytes(dependency: ShuffleDependency[_, _, _]): Option[Long] = {
    val tracker = SparkEnv.get.mapOutputTracker.asInstanceOf[MapOutputTrackerMaster]
    if (!tracker.containsShuffle(dependency.shuffleId)) None
    else {
      val partitions = 0 until dependency.partitioner.numPartitions
      val sizes = partitions.map(blockSizes(dependency.shuffleId, _))
      if (sizes.contains(None)) None else Some(sizes.flatten.flatten.sum)
    }
  }

  /** Like `RDD.mapPartitions`, but skips Spark's closure cleaner. */
  def mapPartitions[A, B: ClassTag](rdd: RDD[A], isOrderSensitive: Boolean = false)(
      f: Iterator[A] => Iterator[B]): RDD[B] =
    rdd.mapPartitionsWithIndexInternal((_, items) => f(items), isOrderSensitive = isOrderSensitive)

  /** The position from which Spark's round-robin partitioning starts in a given map task. */
  def roundRobinStart(mapPartition: Int, partitions: Int): Int =
    new XORShiftRandom(mapPartition.toLong).nextInt(partitions)

  /**
   * Reads a partitioner's private bounds. Only Spark's own sampler gives the same bounds as Spark.
   */
  def rangeBounds(partitioner: RangePartitioner[InternalRow, _]): Seq[InternalRow] =
    readPrivateField[Array[InternalRow]](partitioner, "rangeBounds").toSeq
}

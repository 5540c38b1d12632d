package org.apache.spark.sql.bellows

import java.io.{BufferedOutputStream, File, FileInputStream, FileOutputStream}
import java.util.zip.Checksum

import scala.collection.mutable

import org.apache.commons.io.output.CountingOutputStream
import org.apache.spark.{ShuffleDependency, SparkEnv, TaskContext}
import org.apache.spark.internal.config.{SHUFFLE_CHECKSUM_ALGORITHM, SHUFFLE_CHECKSUM_ENABLED}
import org.apache.spark.io.MutableCheckedOutputStream
import org.apache.spark.network.shuffle.checksum.ShuffleChecksumHelper
import org.apache.spark.scheduler.MapStatus
import org.apache.spark.shuffle.{BaseShuffleHandle, ShuffleWriteMetricsReporter}
import org.apache.spark.shuffle.sort.SortShuffleManager
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLShuffleWriteMetricsReporter}
import org.apache.spark.storage.TimeTrackingOutputStream
import org.apache.spark.util.Utils

/**
 * Writes a map task's data file and index for `SortShuffleManager`, with no sorter and no codec.
 *
 * The records must arrive in a few runs, each in order of partition. They are appended to one file.
 * If there is only one run, that file is the data file. A run ends at 256 MiB, or when memory is
 * short.
 */
private final class DirectShuffleWriter(
    sqlMetrics: Map[String, SQLMetric],
    rowChecksum: Option[TaskChecksum])
    extends MapTaskProcessor {

  override protected def writeRecords(
      records: Iterator[_],
      dependency: ShuffleDependency[_, _, _],
      mapId: Long,
      context: TaskContext): MapStatus = {
    val env = SparkEnv.get
    val manager = Shim.shuffleManager.asInstanceOf[SortShuffleManager]
    val metrics =
      new SQLShuffleWriteMetricsReporter(context.taskMetrics().shuffleWriteMetrics, sqlMetrics)
    // The manager deletes a shuffle's files only for the tasks to which it has given a writer.
    val handle = new BaseShuffleHandle(dependency.shuffleId, dependency)
    manager.getWriter[Any, Any](handle, mapId, context, metrics)
    val resolver = manager.shuffleBlockResolver
    val dataFile = resolver.getDataFile(dependency.shuffleId, mapId)
    val partitions = dependency.partitioner.numPartitions
    val checksums = ShuffleChecksumHelper.createPartitionChecksums(
      if (env.conf.get(SHUFFLE_CHECKSUM_ENABLED)) partitions else 0,
      env.conf.get(SHUFFLE_CHECKSUM_ALGORITHM))
    val files = mutable.Buffer(resolver.createTempFile(dataFile))
    try {
      val keyed = records.asInstanceOf[Iterator[Product2[Int, Any]]]
      val runs = append(keyed, dependency, files.head, checksums, metrics)
      if (runs.length > 1) {
        files += resolver.createTempFile(dataFile)
        val start = System.nanoTime
        merge(runs, files.head, files.last)
        metrics.incWriteTime(System.nanoTime - start)
      }
      val sizes = Array.tabulate(partitions)(partition => runs.iterator.map(_(partition)).sum)
      metrics.incBytesWritten(sizes.sum)
      val values = checksums.map(_.getValue)
      resolver.writeMetadataFileAndCommit(dependency.shuffleId, mapId, sizes, values, files.last)
      Shim.mapStatus(env.blockManager.shuffleServerId, sizes, mapId, rowChecksum.fold(0L)(_.value))
    } finally files.foreach(_.delete())
  }

  /** Writes the records to `file`, and returns the size of each partition in each run. */
  private def append(
      records: Iterator[Product2[Int, Any]],
      dependency: ShuffleDependency[_, _, _],
      file: File,
      checksums: Array[Checksum],
      metrics: ShuffleWriteMetricsReporter): Seq[Array[Long]] = {
    val timed = new TimeTrackingOutputStream(metrics, new FileOutputStream(file, true))
    val counted = new CountingOutputStream(new BufferedOutputStream(timed, 64 << 10))
    val checked = new MutableCheckedOutputStream(counted)
    val runs = mutable.Buffer.empty[Array[Long]]
    var lastPartition = Int.MaxValue
    val serializer = dependency.serializer.newInstance()
    val out = serializer.serializeStream(if (checksums.isEmpty) counted else checked)
    Utils.tryWithSafeFinally(records.foreach { record =>
      val partition = record._1
      if (partition < lastPartition) runs += new Array[Long](dependency.partitioner.numPartitions)
      lastPartition = partition
      if (checksums.nonEmpty) checked.setChecksum(checksums(partition))
      out.writeValue(record._2)
      runs.last(partition) += counted.resetByteCount()
      metrics.incRecordsWritten(1)
    })(out.close())
    runs.toVector
  }

  /** Copies the runs in `from` to `to`, so that the pieces of each partition are adjacent. */
  private def merge(runs: Seq[Array[Long]], from: File, to: File): Unit =
    Utils.tryWithResource(new FileInputStream(from).getChannel) { in =>
      Utils.tryWithResource(new FileOutputStream(to, true).getChannel) { out =>
        val positions = runs.scanLeft(0L)(_ + _.sum).toArray
        for (partition <- runs.head.indices; run <- runs.indices if runs(run)(partition) > 0) {
          Utils.copyFileStreamNIO(in, out, positions(run), runs(run)(partition))
          positions(run) += runs(run)(partition)
        }
      }
    }
}

package dev.bellows.write

import scala.util.control.NonFatal

import org.apache.hadoop.mapreduce.TaskAttemptContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.UnsafeRow
import org.apache.spark.sql.execution.datasources._
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.proto.WriteStep

/**
 * Drives Spark's write task with one row for each file, under a limit of one row a file. Spark opens
 * the file that the row belongs in, and the file is filled while Spark asks for the next row.
 *
 * Each task deserialises one copy, which its rows, its writers and its trackers share.
 */
private[bellows] final class WriteTaskAdapter(fields: Int) extends Serializable {
  @transient private var file: ParquetPageWriter = _
  private var trackers = List.empty[WriteTaskStatsTracker]

  def describe(job: WriteJobDescription): WriteJobDescription = new WriteJobDescription(
    job.uuid,
    job.serializableHadoopConf,
    new Factory(job.outputWriterFactory),
    job.allColumns,
    job.dataColumns,
    job.partitionColumns,
    job.bucketSpec,
    job.path,
    job.customPartitionLocations,
    1L,
    job.timeZoneId,
    job.statsTrackers.map(new Tracker(_))
  )

  private final class Factory(spark: OutputWriterFactory) extends OutputWriterFactory {
    override def getFileExtension(task: TaskAttemptContext): String = spark.getFileExtension(task)

    override def newInstance(
        path: String,
        schema: StructType,
        task: TaskAttemptContext): OutputWriter = {
      file = new ParquetPageWriter(path, task.getConfiguration)
      file
    }
  }

  private final class Tracker(spark: WriteJobStatsTracker) extends WriteJobStatsTracker {
    override def newTaskInstance(): WriteTaskStatsTracker = {
      trackers ::= spark.newTaskInstance()
      trackers.head
    }

    override def processStats(stats: Seq[WriteTaskStats], commitTime: Long): Unit =
      spark.processStats(stats, commitTime)
  }

  def firstRows(batches: Iterator[ColumnarBatch]): Iterator[InternalRow] = {
    val steps =
      for (batch <- batches; row <- Iterator.range(0, batch.numRows))
        yield (WriteStep.parseFrom(batch.column(0).getBinary(row)), batch.column(1).getBinary(row))
    steps.takeWhile(_ => file == null || file.failure.isEmpty).flatMap {
      case (step, bytes) if step.hasNewFile =>
        val row = new UnsafeRow(fields)
        row.pointTo(bytes, bytes.length)
        Iterator.single(row)
      case (step, bytes) =>
        // Spark names a failed write as such only if the writer raises it, and so it waits for `close`.
        try take(step, bytes)
        catch { case NonFatal(cause) => file.failure = Some(cause) }
        Iterator.empty
    }
  }

  private def take(step: WriteStep, bytes: Array[Byte]): Unit =
    if (step.hasPage) file.add(step.getPage, bytes)
    else if (step.hasAncientLeaf) file.refuseAncient(step.getAncientLeaf)
    else {
      // Spark has counted the file's first row.
      val uncounted = step.getGroupRows - (if (file.isEmpty) 1 else 0)
      file.endGroup(step.getGroupRows)
      trackers.foreach(count(_, uncounted))
    }

  private def count(tracker: WriteTaskStatsTracker, rows: Long): Unit = {
    var left = rows
    while (left > 0) {
      tracker.newRow(file.path(), InternalRow.empty)
      left -= 1
    }
  }
}

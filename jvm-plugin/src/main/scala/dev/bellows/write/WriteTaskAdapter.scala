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
 * Lets Spark's own write task open, name and commit the files that a native write fills.
 *
 * Spark's task receives only the first row of each file, with `maxRecordsPerFile` set to 1. So for
 * every row, Spark opens a new file in that row's partition and bucket. When Spark asks for the
 * next row, the iterator first writes all of the open file's pages.
 *
 * Each task deserialises one copy of this object, which its row iterator, its output writers and
 * its statistics trackers share.
 */
private[bellows] final class WriteTaskAdapter(numFields: Int) extends Serializable {
  @transient private var file: ParquetPageWriter = _
  private var trackers = List.empty[WriteTaskStatsTracker]

  /** Copies the job description, with this adapter's writers and a limit of one row per file. */
  def adaptJob(job: WriteJobDescription): WriteJobDescription = new WriteJobDescription(
    job.uuid,
    job.serializableHadoopConf,
    new PageWriterFactory(job.outputWriterFactory),
    job.allColumns,
    job.dataColumns,
    job.partitionColumns,
    job.bucketSpec,
    job.path,
    job.customPartitionLocations,
    1L, // maxRecordsPerFile
    job.timeZoneId,
    job.statsTrackers.map(new CapturingTracker(_))
  )

  private final class PageWriterFactory(delegate: OutputWriterFactory) extends OutputWriterFactory {
    override def getFileExtension(task: TaskAttemptContext): String =
      delegate.getFileExtension(task)

    override def newInstance(
        path: String,
        schema: StructType,
        task: TaskAttemptContext): OutputWriter = {
      file = new ParquetPageWriter(path, task.getConfiguration)
      file
    }
  }

  /** Captures the task's trackers, so that they can be told of the rows that Spark never sees. */
  private final class CapturingTracker(delegate: WriteJobStatsTracker)
      extends WriteJobStatsTracker {
    override def newTaskInstance(): WriteTaskStatsTracker = {
      trackers ::= delegate.newTaskInstance()
      trackers.head
    }

    override def processStats(stats: Seq[WriteTaskStats], commitTime: Long): Unit =
      delegate.processStats(stats, commitTime)
  }

  /** Returns the first row of each file, and carries out the `WriteStep`s in between. */
  def firstRows(batches: Iterator[ColumnarBatch]): Iterator[InternalRow] = {
    // Each input row has two columns: a serialised `WriteStep`, and the step's payload.
    val steps =
      for (batch <- batches; row <- Iterator.range(0, batch.numRows))
        yield (WriteStep.parseFrom(batch.column(0).getBinary(row)), batch.column(1).getBinary(row))
    steps.takeWhile(_ => file == null || file.failure.isEmpty).flatMap {
      case (step, bytes) if step.hasNewFile =>
        val row = new UnsafeRow(numFields)
        row.pointTo(bytes, bytes.length)
        Iterator.single(row)
      case (step, bytes) =>
        // Spark reports an error as a failed write only if the output writer throws it. So the
        // error is saved for the writer's `close`.
        try applyStep(step, bytes)
        catch { case NonFatal(cause) => file.failure = Some(cause) }
        Iterator.empty
    }
  }

  private def applyStep(step: WriteStep, bytes: Array[Byte]): Unit =
    if (step.hasPage) file.addPage(step.getPage, bytes)
    else if (step.hasAncientLeaf) file.throwRebaseError(step.getAncientLeaf)
    else {
      // The step ends a row group.
      // Spark has already counted the file's first row.
      val uncounted = step.getGroupRows - (if (file.isEmpty) 1 else 0)
      file.endRowGroup(step.getGroupRows)
      trackers.foreach(countRows(_, uncounted))
    }

  private def countRows(tracker: WriteTaskStatsTracker, rows: Long): Unit = {
    var remaining = rows
    while (remaining > 0) {
      tracker.newRow(file.path(), InternalRow.empty)
      remaining -= 1
    }
  }
}

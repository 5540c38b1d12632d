package dev.bellows.runtime

import java.nio.ByteBuffer

import org.apache.spark.TaskContext
import org.apache.spark.sql.execution.datasources.FilePartition
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.proto

/** Gives tasks access to one scan's files. It is serialised once for the whole stage. */
private[bellows] trait SplitSource extends Serializable {
  def open(partition: FilePartition, context: TaskContext): TaskScan
}

/** One task's part of a scan. A split is identified by its position in [[splits]]. */
private[bellows] trait TaskScan {

  /** The splits, as the native library is told of them. */
  def splits: proto.FilePartition

  /** Says which split the scan's next rows come from. `None` means that it is between two. */
  def enterSplit(split: Option[Int]): Unit

  /** Announces the byte ranges that are about to be read, each as a start and an exclusive end. */
  def prefetch(split: Int, ranges: Seq[(Long, Long)]): Unit

  /** Fills all of `into` from the split's file. The buffer is valid only during the call. */
  def read(split: Int, offset: Long, into: ByteBuffer): Unit

  /** Reads a whole split with Spark's reader, partition columns included. */
  def readWithSpark(split: Int): Iterator[ColumnarBatch]

  /** How many rows [[readWithSpark]] has returned. Spark has counted those in the task's metrics. */
  def rowsReadBySpark: Long

  /** Spark's exception for a file that the native reader found damaged. */
  def cannotRead(split: Int, message: String): Throwable

  def close(): Unit
}

/** Thrown by a read of a file that has gone missing, if `ignoreMissingFiles` is on. */
private[bellows] final class IgnoredMissingFile(cause: Throwable) extends Exception(cause)

package dev.bellows.boundary

import java.nio.ByteBuffer

import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.proto.Failure

/**
 * What a running plan needs from Spark. Calls come on the thread that pulls, and whatever one
 * throws reaches the puller unchanged.
 */
trait TaskHost {

  /** The batches of an `Input` operator. Asked once for each index, when first needed. */
  def input(index: Int): Iterator[ColumnarBatch]

  /** What evaluates an operator's expression, and the partition that it is to think itself in. */
  def call(operator: Int, expr: Int): (SparkCall, Int)

  /** Says which split a scan's next rows are from, or that it is between two. */
  def enterSplit(operator: Int, split: Option[Int]): Unit

  /** Says which bytes of a split's file are about to be read, from each start up to each end. */
  def expectReads(operator: Int, split: Int, ranges: Seq[(Long, Long)]): Unit

  /** Fills all of `into`, which is valid only during the call, from a split's file. */
  def readFile(operator: Int, split: Int, offset: Long, into: ByteBuffer): Unit

  /** A whole split as Spark's reader reads it, partition columns included. Asked once. */
  def readWithSpark(operator: Int, split: Int): Iterator[ColumnarBatch]

  /** Spark's own exception for any failure but a lack of memory or of disk. */
  def exceptionFor(failure: Failure): Throwable

  /** Takes every `Metric` of every operator, once, when the task's native side closes. */
  def report(metrics: Array[Long]): Unit
}

object TaskHost {

  /** Thrown by a read of a file that has gone missing, if the user has asked to ignore such files. */
  final class IgnoredFile(cause: Throwable) extends Exception(cause)
}

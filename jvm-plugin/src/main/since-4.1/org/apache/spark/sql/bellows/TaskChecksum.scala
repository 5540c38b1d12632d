package org.apache.spark.sql.bellows

import org.apache.spark.shuffle.checksum.RowBasedChecksum

/**
 * Lets Spark detect that a retried map task wrote different rows. The native library computes the
 * checksum over rows, because the blocks that Spark sees depend on how much memory the task had.
 *
 * Each task deserialises one copy, which its `NativeStage` and its shuffle dependency share.
 */
final class TaskChecksum extends RowBasedChecksum {
  var value = 0L

  /** Spark expects a checksum for each reduce partition, so this one is used for all of them. */
  def perPartition(partitions: Int): Array[RowBasedChecksum] = Array.fill(partitions)(this)

  override def getValue: Long = value
  override def update(key: Any, block: Any): Unit = ()
  override protected def calculateRowChecksum(key: Any, block: Any): Long = 0L
}

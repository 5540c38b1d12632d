package org.apache.spark.sql.bellows

import java.io.{ByteArrayInputStream, ByteArrayOutputStream}

import org.apache.spark.{SparkEnv, TaskContext}

/** Where Spark spills, how it encrypts what it spills, and how it counts that. */
object SpillAccess {

  /** One of the local directories, picked as for a file of Spark's. */
  def directory(): String =
    SparkEnv.get.blockManager.diskBlockManager.createTempLocalBlock()._2.getParent

  def encrypts: Boolean = SparkEnv.get.serializerManager.encryptionEnabled

  def encrypt(plain: Array[Byte]): Array[Byte] = {
    val bytes = new ByteArrayOutputStream(plain.length + 16)
    val out = SparkEnv.get.serializerManager.wrapForEncryption(bytes)
    try out.write(plain)
    finally out.close()
    bytes.toByteArray
  }

  def decrypt(encrypted: Array[Byte]): Array[Byte] = {
    val in = SparkEnv.get.serializerManager.wrapForEncryption(new ByteArrayInputStream(encrypted))
    try in.readAllBytes()
    finally in.close()
  }

  def record(context: TaskContext, memoryBytes: Long, diskBytes: Long, peakBytes: Long): Unit = {
    val metrics = context.taskMetrics()
    metrics.incMemoryBytesSpilled(memoryBytes)
    metrics.incDiskBytesSpilled(diskBytes)
    metrics.incPeakExecutionMemory(peakBytes)
  }
}

package org.apache.spark.sql.bellows

import java.io.{ByteArrayInputStream, ByteArrayOutputStream}

import org.apache.spark.{SparkEnv, TaskContext}

/** Exposes Spark's spill directories, spill encryption and spill metrics. */
object SpillAccess {

  /** Picks one of Spark's local directories, in the same way as for Spark's own spill files. */
  def directory(): String =
    SparkEnv.get.blockManager.diskBlockManager.createTempLocalBlock()._2.getParent

  def encrypts: Boolean = SparkEnv.get.serializerManager.encryptionEnabled

  def encrypt(plaintext: Array[Byte]): Array[Byte] = {
    // Spark writes a 16-byte initialisation vector before the ciphertext.
    val bytes = new ByteArrayOutputStream(plaintext.length + 16)
    val out = SparkEnv.get.serializerManager.wrapForEncryption(bytes)
    try out.write(plaintext)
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

package org.apache.spark.sql.bellows

import java.io.FileNotFoundException
import java.nio.ByteBuffer
import java.util.concurrent.Future

import com.sun.management.OperatingSystemMXBean
import org.apache.hadoop.fs.{FileRange, FSDataInputStream, StreamCapabilities}
import org.apache.spark.SparkConf
import org.apache.spark.internal.config.EXECUTOR_MIN_MEMORY_OVERHEAD
import org.apache.spark.sql.catalyst.util.UnsafeRowUtils
import org.apache.spark.sql.errors.QueryExecutionErrors
import org.apache.spark.sql.execution.{EmptyRelationExec, SparkPlan}
import org.apache.spark.sql.execution.exchange.BroadcastExchangeLike
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.DataType

trait Shim40 {
  type HttpRequest = jakarta.servlet.http.HttpServletRequest
  type VariantType = org.apache.spark.sql.types.VariantType
  type VariantVal = org.apache.spark.unsafe.types.VariantVal

  def isEmptyRelation(node: SparkPlan): Boolean = node.isInstanceOf[EmptyRelationExec]

  /** Whether equal values have equal bytes, which they need not under a collation. */
  def isBinaryStable(dataType: DataType): Boolean = UnsafeRowUtils.isBinaryStable(dataType)

  def leastOverheadMiB(conf: SparkConf): Long = conf.get(EXECUTOR_MIN_MEMORY_OVERHEAD)

  def mapsCaseWithIcu: Boolean = SQLConf.get.getConf(SQLConf.ICU_CASE_MAPPINGS_ENABLED)

  /** Whether a string that is zero with any exponent can be cast to a decimal. */
  def parsesAnyZero: Boolean = true

  def fileNotFound(cause: FileNotFoundException, path: String): Throwable =
    QueryExecutionErrors.fileNotExistError(path, cause)

  /** Starts to read these ranges side by side, if the store can. */
  def readVectored(
      stream: FSDataInputStream,
      ranges: Seq[(Long, Long)]): Option[Seq[Future[ByteBuffer]]] =
    Option.when(stream.hasCapability(StreamCapabilities.VECTOREDIO)) {
      val wanted = ranges.map { case (start, end) =>
        FileRange.createFileRange(start, (end - start).toInt)
      }
      stream.readVectored(java.util.Arrays.asList(wanted: _*), ByteBuffer.allocate(_))
      wanted.map(_.getData)
    }

  def cancel(broadcast: BroadcastExchangeLike, reason: String): Unit =
    broadcast.cancelBroadcastJob(Some(reason))

  def totalMemory(system: OperatingSystemMXBean): Long = system.getTotalMemorySize
}

package org.apache.spark.sql.bellows

import scala.concurrent.ExecutionContextExecutorService

import org.apache.spark.{SparkConf, SparkContext, TaskContext}
import org.apache.spark.rdd.InputFileBlockHolder
import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.errors.QueryExecutionErrors
import org.apache.spark.sql.execution.datasources.{DataSourceStrategy, PartitionedFile}
import org.apache.spark.util.{SparkFatalException, ThreadUtils, Utils}

/** The `private[spark]` parts of an application and a running query that the plugin needs. */
object QueryAccess {

  /** `getConf` gives a copy. */
  def liveConf(context: SparkContext): SparkConf = context.conf

  def awaitListeners(context: SparkContext): Unit = context.listenerBus.waitUntilEmpty()

  def threadPool(name: String, threads: Int): ExecutionContextExecutorService =
    scala.concurrent.ExecutionContext.fromExecutorService(
      ThreadUtils.newDaemonCachedThreadPool(name, threads))

  def redact(pattern: Option[scala.util.matching.Regex], text: String): String =
    Utils.redact(pattern, text)

  /** A future does not complete on a fatal error, and Spark unwraps this one. */
  def carrying(fatal: Throwable): Exception = new SparkFatalException(fatal)

  def recordInput(context: TaskContext, bytes: Long, rows: Long): Unit = {
    context.taskMetrics().inputMetrics.incBytesRead(bytes)
    context.taskMetrics().inputMetrics.incRecordsRead(rows)
  }

  /** What `input_file_name()` and its kin give on this thread. */
  def setInputFile(file: Option[PartitionedFile]): Unit = file.fold(InputFileBlockHolder.unset()) {
    own => InputFileBlockHolder.set(own.urlEncodedPath, own.start, own.length)
  }

  /** Whether Spark can hand a filter to a data source. */
  def isSourceFilter(filter: Expression): Boolean =
    DataSourceStrategy.translateFilter(filter, supportNestedPredicatePushdown = true).isDefined

  def cannotReadFile(cause: Throwable, path: String): Throwable =
    QueryExecutionErrors.cannotReadFilesError(cause, path)

  def tooManyRowsToBroadcast(limit: Long, rows: Long): Throwable =
    QueryExecutionErrors.cannotBroadcastTableOverMaxTableRowsError(limit, rows)

  def tooManyBytesToBroadcast(limit: Long, bytes: Long): Throwable =
    QueryExecutionErrors.cannotBroadcastTableOverMaxTableBytesError(limit, bytes)

  def broadcastTimedOut(seconds: Long, cause: java.util.concurrent.TimeoutException): Throwable =
    QueryExecutionErrors.executeBroadcastTimeoutError(seconds, Some(cause))
}

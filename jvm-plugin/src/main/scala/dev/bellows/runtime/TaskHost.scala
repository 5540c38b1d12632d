package dev.bellows.runtime

import java.io.IOException

import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.proto.Failure

/**
 * What a running native plan needs from Spark, by role. All calls come on the thread that pulls the
 * plan's batches, and an exception from one reaches that thread unchanged.
 *
 * @param input
 *   the batches of the `Input` operator with a given index, asked for once
 * @param scans
 *   the task's part of each scan, by operator index
 * @param callback
 *   makes the evaluator of an expression that has no kernel, given its operator and its index there
 * @param exceptionFor
 *   Spark's own exception for any failure other than a lack of memory or disk, or an unreadable file
 * @param reportMetrics
 *   takes every `Metric` of every operator, once, when the plan closes
 */
private[runtime] final case class TaskHost(
    input: Int => Iterator[ColumnarBatch],
    scans: Map[Int, TaskScan] = Map.empty,
    callback: (Int, Int) => CallbackRunner = (_, _) =>
      throw new IllegalStateException("the plan has no expressions"),
    exceptionFor: Failure => Throwable = failure => new IOException(failure.getMessage),
    reportMetrics: Array[Long] => Unit = _ => ())

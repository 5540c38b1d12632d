package dev.bellows.runtime

import org.apache.spark.SparkContext
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}

import dev.bellows.proto.Metric
import dev.bellows.proto.Metric._

/** The library's counters as SQL metrics. */
private[bellows] object NativeMetrics {
  import SQLMetrics.{
    createMetric => count,
    createNanoTimingMetric => time,
    createSizeMetric => size
  }

  private val PerOperator = Metric.values.count(_ != UNRECOGNIZED)

  private final case class Kind(metric: Metric, key: String, create: SparkContext => SQLMetric)

  private val kinds = Seq(
    Kind(OUTPUT_ROWS, "numOutputRows", count(_, "number of output rows")),
    Kind(NANOS, "nanos", time(_, "native time")),
    Kind(COMPILATIONS, "compilations", count(_, "loops compiled")),
    Kind(COMPILE_NANOS, "compileNanos", time(_, "compile time")),
    Kind(COMPILED_ROWS, "compiledRows", count(_, "rows through compiled loops")),
    Kind(PEAK_MEMORY, "peakMemory", size(_, "peak memory")),
    Kind(BYTES_READ, "bytesRead", size(_, "bytes read")),
    Kind(ROW_GROUPS_SKIPPED, "rowGroupsSkipped", count(_, "row groups skipped")),
    Kind(ROWS_SKIPPED, "rowsSkipped", count(_, "rows skipped in row groups read")),
    Kind(FILES_READ_BY_SPARK, "filesReadBySpark", count(_, "files read by Spark")),
    Kind(WRITTEN_ROWS, "writtenRows", count(_, "number of rows")),
    Kind(WRITTEN_ROW_BYTES, "dataSize", size(_, "data size")),
    Kind(CALLBACKS, "callbacks", count(_, "values computed by Spark for want of a kernel")),
    Kind(DEFERRALS, "deferrals", count(_, "values that a kernel left to Spark")),
    Kind(SPILLED_BYTES, "spillSize", size(_, "spill size")),
    Kind(SPILLED_DISK_BYTES, "spillDiskSize", size(_, "spill size on disk"))
  )

  private def create(context: SparkContext, metrics: Metric*): Map[String, SQLMetric] =
    kinds
      .filter(kind => metrics.contains(kind.metric))
      .map(kind => kind.key -> kind.create(context))
      .toMap

  def ofOperator(context: SparkContext): Map[String, SQLMetric] =
    create(
      context,
      OUTPUT_ROWS,
      NANOS,
      COMPILATIONS,
      COMPILE_NANOS,
      COMPILED_ROWS,
      PEAK_MEMORY,
      SPILLED_BYTES,
      SPILLED_DISK_BYTES,
      CALLBACKS,
      DEFERRALS)

  def ofScan(context: SparkContext): Map[String, SQLMetric] =
    create(
      context,
      OUTPUT_ROWS,
      NANOS,
      BYTES_READ,
      ROW_GROUPS_SKIPPED,
      ROWS_SKIPPED,
      FILES_READ_BY_SPARK)

  def ofWrite(context: SparkContext): Map[String, SQLMetric] =
    create(context, NANOS, WRITTEN_ROWS, PEAK_MEMORY)

  def ofExchange(context: SparkContext): Map[String, SQLMetric] =
    create(
      context,
      NANOS,
      WRITTEN_ROWS,
      WRITTEN_ROW_BYTES,
      SPILLED_BYTES,
      SPILLED_DISK_BYTES,
      CALLBACKS,
      DEFERRALS)

  /** Where an operator's counter is in the library's array. */
  def position(operator: Int, metric: Metric): Int = operator * PerOperator + metric.getNumber

  /** The wrapping sum of every operator's counter. */
  def total(counters: Array[Long], metric: Metric): Long =
    (metric.getNumber until counters.length by PerOperator).map(counters).sum

  /** Each of a node's metrics, with the counters that add to it. Its rows are its last operator's. */
  def sinks(metrics: Map[String, SQLMetric], operators: Seq[Int]): Seq[(SQLMetric, Seq[Int])] =
    for (kind <- kinds; metric <- metrics.get(kind.key).toSeq) yield {
      val counted = if (kind.metric == OUTPUT_ROWS) operators.takeRight(1) else operators
      (metric, counted.map(position(_, kind.metric)))
    }
}

package dev.bellows.connectors.iceberg

import java.nio.ByteBuffer
import java.util.{HashMap => JavaHashMap}

import org.apache.iceberg.{Metrics, MetricsConfig, MetricsModes, MetricsUtil, Schema}
import org.apache.iceberg.types.{Conversions, Types}
import org.apache.iceberg.util.{BinaryUtil, UnicodeUtil}
import org.apache.parquet.hadoop.metadata.ParquetMetadata
import org.apache.spark.sql.types.Decimal
import org.apache.spark.unsafe.types.UTF8String

import dev.bellows.write.ParquetPageFile

/**
 * Computes the statistics that a manifest holds for a data file, from the headers of its pages. The
 * file's footer is not enough: it has no count of NaNs, and omits the bounds of long strings.
 */
private[iceberg] object IcebergMetrics {
  import IcebergAccess.toVector

  def apply(
      file: ParquetPageFile,
      footer: ParquetMetadata,
      schema: Schema,
      config: MetricsConfig): Metrics = {
    val sizes, values, nulls, nans = new JavaHashMap[Integer, java.lang.Long]
    val lower, upper = new JavaHashMap[Integer, ByteBuffer]
    val groups = toVector(footer.getBlocks)
    for ((leaf, index) <- toVector(footer.getFileMetaData.getSchema.getColumns).zipWithIndex) {
      val id = leaf.getPrimitiveType.getId.intValue
      val (column, mode) = (schema.findType(id), MetricsUtil.metricsMode(schema, config, id))
      if (mode != MetricsModes.None.get)
        sizes.put(id, groups.map(_.getColumns.get(index).getTotalSize).sum)
      // Iceberg keeps only the size of a leaf that is inside a list or a map.
      if (mode != MetricsModes.None.get && leaf.getMaxRepetitionLevel == 0) {
        val summary = file.summaries(index)
        values.put(id, file.rows)
        nulls.put(id, summary.nullRows)
        if (column == Types.FloatType.get || column == Types.DoubleType.get)
          nans.put(id, summary.nans)
        for (bounds <- summary.bounds if mode != MetricsModes.Counts.get) {
          val (min, max) = storedBounds(bounds, mode)
          lower.put(id, Conversions.toByteBuffer(column, min))
          // A truncated value has no upper bound if none of its characters can be incremented.
          if (max != null) upper.put(id, Conversions.toByteBuffer(column, max))
        }
      }
    }
    new Metrics(file.rows, sizes, values, nulls, nans, lower, upper)
  }

  /** Converts Catalyst's values to Iceberg's, and truncates strings and bytes as the mode asks. */
  private def storedBounds(bounds: (Any, Any), mode: MetricsModes.MetricsMode): (Any, Any) = {
    val length = mode match {
      case truncated: MetricsModes.Truncate => truncated.length
      case _ => Int.MaxValue
    }
    bounds match {
      case (min: UTF8String, max: UTF8String) =>
        (
          UnicodeUtil.truncateStringMin(min.toString, length),
          UnicodeUtil.truncateStringMax(max.toString, length))
      case (min: Array[Byte], max: Array[Byte]) =>
        (
          BinaryUtil.truncateBinaryMin(ByteBuffer.wrap(min), length),
          BinaryUtil.truncateBinaryMax(ByteBuffer.wrap(max), length))
      case (min: Decimal, max: Decimal) => (min.toJavaBigDecimal, max.toJavaBigDecimal)
      case _ => bounds
    }
  }
}

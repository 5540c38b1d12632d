package dev.bellows.connectors.iceberg

import java.nio.ByteBuffer
import java.util.{HashMap => JavaHashMap, Map => JavaMap}

import org.apache.iceberg._
import org.apache.iceberg.io.OutputFile
import org.apache.iceberg.parquet.ParquetUtil
import org.apache.iceberg.types.{Conversions, Types}
import org.apache.parquet.io.DelegatingPositionOutputStream

import dev.bellows.write.{ParquetLayout, ParquetPageFile}

/** One data file that is being written through the table's `FileIO`. */
private final class IcebergDataFile(
    file: OutputFile,
    partition: Option[StructLike],
    schema: Schema,
    layout: ParquetLayout) {
  private[this] val stream = file.createOrOverwrite

  private[this] val output = new org.apache.parquet.io.OutputFile {
    override def create(blockSize: Long): org.apache.parquet.io.PositionOutputStream =
      new DelegatingPositionOutputStream(stream) { override def getPos: Long = stream.getPos }

    override def createOrOverwrite(blockSize: Long): org.apache.parquet.io.PositionOutputStream =
      create(blockSize)
    override def supportsBlockSize: Boolean = false
    override def defaultBlockSize: Long = 0L
  }

  val pages =
    new ParquetPageFile(output, layout, JavaMap.of("iceberg.schema", SchemaParser.toJson(schema)))

  def abandon(): Unit = stream.close()

  /** Ends the file, and returns its entry for the table's manifest. */
  def finish(table: Table, spec: PartitionSpec, sortOrder: SortOrder): DataFile = {
    val splitOffsets = new java.util.ArrayList[java.lang.Long]
    pages.close().getBlocks.forEach(group => splitOffsets.add(group.getStartingPos): Unit)
    val written = file.toInputFile
    val config = MetricsConfig.forTable(table)
    val entry = DataFiles
      .builder(spec)
      .withPath(file.location)
      .withFormat(FileFormat.PARQUET)
      .withFileSizeInBytes(written.getLength)
      .withMetrics(withFloatMetrics(ParquetUtil.fileMetrics(written, config), config))
      .withSplitOffsets(splitOffsets)
      .withSortOrder(sortOrder)
    partition.foreach(entry.withPartition)
    entry.build
  }

  /**
   * Adds what Iceberg's writer tracks itself for floating-point columns. A footer has no count of
   * NaNs, has no bounds if there is a NaN, and widens a bound of zero to both of its signs.
   */
  private def withFloatMetrics(footer: Metrics, config: MetricsConfig): Metrics = {
    def copy[V](values: JavaMap[Integer, V]) =
      Option(values).fold(new JavaHashMap[Integer, V])(new JavaHashMap(_))
    val nans = copy(footer.nanValueCounts)
    val (lower, upper) =
      (copy[ByteBuffer](footer.lowerBounds), copy[ByteBuffer](footer.upperBounds))
    for ((leaf, summary) <- IcebergAccess.toVector(layout.schema.getColumns).zip(pages.summaries)) {
      val id = leaf.getPrimitiveType.getId.intValue
      val (column, mode) = (schema.findType(id), MetricsUtil.metricsMode(schema, config, id))
      val isFloating = column == Types.FloatType.get || column == Types.DoubleType.get
      if (isFloating && leaf.getMaxRepetitionLevel == 0 && mode != MetricsModes.None.get) {
        nans.put(id, summary.nans)
        Seq(lower, upper).foreach(_.remove(id))
        for ((min, max) <- summary.bounds if mode != MetricsModes.Counts.get) {
          lower.put(id, Conversions.toByteBuffer(column, min))
          upper.put(id, Conversions.toByteBuffer(column, max))
        }
      }
    }
    new Metrics(
      footer.recordCount,
      footer.columnSizes,
      footer.valueCounts,
      footer.nullValueCounts,
      nans,
      lower,
      upper)
  }
}

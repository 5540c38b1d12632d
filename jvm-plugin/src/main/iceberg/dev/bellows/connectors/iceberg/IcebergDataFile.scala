package dev.bellows.connectors.iceberg

import java.util.{Map => JavaMap}

import org.apache.iceberg._
import org.apache.iceberg.io.OutputFile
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
    val footer = pages.close()
    footer.getBlocks.forEach(group => splitOffsets.add(group.getStartingPos): Unit)
    val entry = DataFiles
      .builder(spec)
      .withPath(file.location)
      .withFormat(FileFormat.PARQUET)
      .withFileSizeInBytes(stream.storedLength)
      .withMetrics(IcebergMetrics(pages, footer, schema, MetricsConfig.forTable(table)))
      .withSplitOffsets(splitOffsets)
      .withSortOrder(sortOrder)
    partition.foreach(entry.withPartition)
    entry.build
  }
}

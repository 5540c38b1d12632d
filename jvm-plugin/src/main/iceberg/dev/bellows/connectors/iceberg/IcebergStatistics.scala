package dev.bellows.connectors.iceberg

import scala.util.Try

import org.apache.iceberg.{
  DataFile,
  FileFormat,
  ManifestFile,
  ManifestFiles,
  Schema,
  SnapshotSummary,
  Table
}
import org.apache.iceberg.io.FileIO

import org.apache.iceberg.spark.SparkSQLProperties
import org.apache.iceberg.spark.source.SparkTable
import org.apache.iceberg.shaded.com.github.benmanes.caffeine.cache.Caffeine
import org.apache.parquet.hadoop.ParquetFileReader
import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression}
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.datasources.v2.{
  DataSourceV2Relation,
  DataSourceV2ScanRelation
}

import dev.bellows.scan._

/** Computes statistics from Iceberg's row counts, and from the footers of a few data files. */
private abstract class IcebergStatistics(
    plan: LogicalPlan,
    table: Table,
    schema: Schema,
    io: FileIO)
    extends SampledStatistics(plan) {
  private lazy val nameMapping = IcebergColumns.nameMapping(table)

  protected def rows: Double

  /** A few of the files. */
  protected def sampledFiles: Seq[DataFile]

  /** Every file that the scan will read, if they are known and there are at most `maxFiles`. */
  protected def allFiles(maxFiles: Int): Option[Seq[DataFile]]

  /** Iceberg's partitions are transforms of stored columns, which are filtered like any other. */
  override def isPartitionFilter(filter: Expression): Boolean = false

  override protected def storedAs(column: Attribute): StoredColumn = {
    val id = Option(schema.asStruct.field(column.name)).map(_.fieldId)
    val mapped =
      for (fields <- nameMapping; id <- id; field <- Option(fields.field(id))) yield field
    StoredColumn(mapped.toSeq.flatMap(field => IcebergAccess.toVector(field.names)), id)
  }

  /** Iceberg never overwrites a data file, so its location and size identify its contents. */
  private def footer(file: DataFile): Option[FileMetadata] =
    Shim.when(file.format == FileFormat.PARQUET && file.keyMetadata == null)(
      ParquetFooters.metadata((file.location, file.fileSizeInBytes))(
        ParquetFileReader.open(IcebergFiles.parquetInput(io.newInputFile(file)))))

  override protected def sample(partitionFilters: Seq[Expression]): SampledStatistics.Sample =
    SampledStatistics.Sample(sampledFiles.flatMap(footer), rows)

  override def files(maxFiles: Int): Option[Seq[String]] =
    allFiles(maxFiles).map(_.map(_.location))

  override protected def boundFromFiles(
      variableWidth: Seq[Attribute],
      maxFiles: Int): Option[TableBound] =
    allFiles(maxFiles).map { files =>
      val valueBytes =
        for (file <- files; column <- variableWidth)
          yield footer(file).fold(Double.PositiveInfinity)(_.valueBytes(storedAs(column)))
      TableBound(files.map(_.recordCount.toDouble).sum, valueBytes.sum)
    }
}

private[iceberg] object IcebergStatistics {
  import IcebergAccess.toVector

  /** The most files to remember of one manifest. */
  private val MaxFilesPerManifest = 16

  /**
   * Evenly spaced files of each manifest that has been sampled, by its location. A manifest never
   * changes, so planning reads it here once, and not once for each query.
   */
  private val manifestSamples =
    Caffeine.newBuilder.maximumSize(1000).build[String, Vector[DataFile]]

  private def filesIn(manifest: ManifestFile, table: Table): Vector[DataFile] =
    manifestSamples.get(
      manifest.path,
      _ => {
        val columns = java.util.List
          .of("file_path", "file_format", "file_size_in_bytes", "record_count", "key_metadata")
        val reader = ManifestFiles.read(manifest, table.io, table.specs).select(columns)
        val files =
          try toVector(reader)
          finally reader.close()
        val count = files.length.min(MaxFilesPerManifest)
        Vector.tabulate(count)(index => files(index * (files.length - 1) / (count - 1).max(1)))
      }
    )

  /** For a scan that Iceberg has planned, whose partition filters have been applied. */
  def ofScan(plan: DataSourceV2ScanRelation): TableStatistics = {
    val scan = plan.scan
    new IcebergStatistics(
      plan,
      IcebergAccess.table(scan),
      IcebergAccess.projection(scan),
      IcebergAccess.io(scan)) {
      private lazy val files = IcebergAccess
        .tasks(scan)
        .map(_.file)
        .groupBy(_.location)
        .toVector
        .sortBy(_._1)
        .map(_._2.head)

      override protected def rows: Double = files.map(_.recordCount.toDouble).sum
      override protected def sampledFiles: Seq[DataFile] = SampledStatistics.spread(files)
      override protected def allFiles(maxFiles: Int): Option[Seq[DataFile]] =
        Some(files).filter(_.length <= maxFiles)
    }
  }

  /** For a table whose files Iceberg has not listed yet. */
  def ofRelation(plan: DataSourceV2Relation, source: SparkTable): TableStatistics = {
    val table = source.table
    new IcebergStatistics(plan, table, table.schema, table.io) {
      private val snapshot =
        Option(source.snapshotId).fold(table.currentSnapshot)(table.snapshot(_))
      private lazy val manifests =
        Option(snapshot).toVector.flatMap(found => toVector(found.dataManifests(table.io)))

      override protected def rows: Double =
        manifests.map(manifest => manifest.addedRowsCount.toDouble + manifest.existingRowsCount).sum

      // This is Iceberg's own formula. Asking the relation would plan a scan of the whole table.
      override def plannerBytes: BigInt = BigInt(rows.toLong) * plan.schema.defaultSize

      override def fileBytes: Option[BigInt] = for {
        summary <- Option(snapshot).flatMap(found => Option(found.summary))
        total <- Option(summary.get(SnapshotSummary.TOTAL_FILE_SIZE_PROP))
        bytes <- Try(BigInt(total)).toOption
      } yield bytes

      override protected def sampledFiles: Seq[DataFile] =
        SampledStatistics.spread(
          SampledStatistics.spread(manifests).flatMap(filesIn(_, table)).toVector)

      override protected def allFiles(maxFiles: Int): Option[Seq[DataFile]] = {
        // An option, a branch or a setting can make the scan read another snapshot.
        val readsCurrent = snapshot == table.currentSnapshot && plan.options.isEmpty &&
          source.branch == null && !plan.conf.contains(SparkSQLProperties.WAP_BRANCH)
        val count =
          manifests.map(manifest => manifest.addedFilesCount + manifest.existingFilesCount).sum
        Shim.when(readsCurrent && count <= maxFiles.min(MaxFilesPerManifest))(
          manifests.flatMap(filesIn(_, table)))
      }
    }
  }
}

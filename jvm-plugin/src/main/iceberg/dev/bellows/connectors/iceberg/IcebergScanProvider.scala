package dev.bellows.connectors.iceberg

import org.apache.iceberg.{BaseMetadataTable, MetadataColumns, Table, TableProperties}
import org.apache.iceberg.expressions.Expressions
import org.apache.iceberg.mapping.{MappedFields, NameMappingParser}
import org.apache.iceberg.spark.{SparkSQLProperties, SparkUtil}
import org.apache.iceberg.spark.source.SparkTable
import org.apache.iceberg.types.Types.NestedField
import org.apache.spark.sql.bellows.{QueryAccess, Shim}
import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.connector.read.{InputPartition, Scan}
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.datasources.v2._
import org.apache.spark.sql.execution.metric.SQLMetric

import dev.bellows.proto
import dev.bellows.runtime.SplitSource
import dev.bellows.scan.{NativeScan, ScanProvider, TableSnapshot, TableStatistics}
import dev.bellows.serde.{ExpressionWriter, ProtoTypes, Unsupported}

/**
 * Provides native scans and statistics for Iceberg tables. Iceberg plans the splits, groups them
 * for storage-partitioned joins, and applies runtime filters to them.
 */
private[bellows] object IcebergScanProvider extends ScanProvider {
  import IcebergAccess.toVector

  /** The scans whose splits are data files: for queries, copy-on-write commands and compaction. */
  private val FileScans = Set(
    "SparkBatchQueryScan",
    "SparkIncrementalAppendScan",
    "SparkCopyOnWriteScan",
    "SparkStagedScan")

  private val KnownMetadataColumns = Set(
    MetadataColumns.FILE_PATH.fieldId,
    MetadataColumns.ROW_POSITION.fieldId,
    MetadataColumns.IS_DELETED.fieldId,
    MetadataColumns.SPEC_ID.fieldId,
    MetadataColumns.PARTITION_COLUMN_ID,
    MetadataColumns.ROW_ID.fieldId,
    MetadataColumns.LAST_UPDATED_SEQUENCE_NUMBER.fieldId
  )

  private def readsDataFiles(scan: Scan) =
    FileScans(scan.getClass.getSimpleName) && !IcebergAccess
      .table(scan)
      .isInstanceOf[BaseMetadataTable]

  override def nativeScan(node: SparkPlan): Option[NativeScan] = node match {
    case batch: BatchScanExec if readsDataFiles(batch.scan) => Some(new IcebergScan(batch))
    case _ => None
  }

  /** Spark has a relation until it pushes filters and columns down, and a scan afterwards. */
  override def statistics(plan: LogicalPlan): Option[TableStatistics] = plan match {
    // The join rules would undo a storage-partitioned join.
    case _
        if plan.conf
          .getConfString(SparkSQLProperties.PRESERVE_DATA_GROUPING, "")
          .equalsIgnoreCase("true") =>
      None
    case table: DataSourceV2ScanRelation if readsDataFiles(table.scan) =>
      Some(IcebergStatistics.ofScan(table))
    // In its own tests, Spark throws if a relation is asked for its size.
    case relation: DataSourceV2Relation if !QueryAccess.isTesting =>
      dataTable(relation).map(IcebergStatistics.ofRelation(relation, _))
    case _ => None
  }

  override def snapshot(plan: LogicalPlan): Option[TableSnapshot] = plan match {
    case relation: DataSourceV2Relation =>
      dataTable(relation).map { source =>
        val table = source.table
        val sourceIds =
          toVector(table.specs.values).flatMap(spec => toVector(spec.fields).map(_.sourceId))
        TableSnapshot(
          (
            source.snapshotId,
            source.branch,
            table.currentSnapshot,
            relation.options.asCaseSensitiveMap),
          sourceIds.flatMap(id => Option(table.schema.findColumnName(id)))
        )
      }
    case _ => None
  }

  private def dataTable(relation: DataSourceV2Relation): Option[SparkTable] =
    Some(relation.table).collect {
      case source: SparkTable if !source.table.isInstanceOf[BaseMetadataTable] => source
    }

  /** The names of the table's fields in imported files, which have no field ids. */
  private[iceberg] def nameMapping(table: Table): Option[MappedFields] =
    Option(table.properties.get(TableProperties.DEFAULT_NAME_MAPPING))
      .map(NameMappingParser.fromJson(_).asMappedFields)

  private final class IcebergScan(override val node: BatchScanExec) extends NativeScan {
    private def projection = IcebergAccess.projection(node.scan)

    override def prepared: SparkPlan = node
    override def filters: Option[Seq[Expression]] = None
    override def driverMetrics: Map[String, SQLMetric] = node.customMetrics

    /** A split's residual is the part of the filters that its partition does not settle. */
    override lazy val pushesDownFilters: Boolean =
      IcebergAccess.tasks(node.scan).exists(_.residual != Expressions.alwaysTrue)

    override def describe: proto.Scan.Builder = {
      val reasons =
        IcebergAccess.tasks(node.scan).iterator.map(IcebergSplitSource.fallbackReason).buffered
      // A scan stays on Spark only if none of its files can be read natively.
      if (reasons.hasNext)
        reasons.head.filter(_ => reasons.forall(_.isDefined)).foreach(Unsupported(_))
      val mapping = nameMapping(IcebergAccess.table(node.scan))
      val spec = proto.Scan.newBuilder
        .setFormat(proto.Scan.Format.PARQUET)
        .setCaseSensitive(true)
        .setHasNameMapping(mapping.isDefined)
        .putOptions("datetimeRebaseMode", "CORRECTED")
        .putOptions("int96RebaseMode", "CORRECTED")
        .putOptions("signedOnly", "true")
      for ((field, attribute) <- toVector(projection.columns).zip(node.output)) {
        val isMetadata = MetadataColumns.isMetadataColumn(field.fieldId)
        Unsupported.when(
          isMetadata && !KnownMetadataColumns(field.fieldId),
          s"no native reader for Iceberg's column ${field.name}")
        val default = SparkUtil.internalToSpark(field.`type`, field.initialDefault)
        spec.addColumns(
          describeColumn(field, mapping)
            .setType(ExpressionWriter.typeOf(attribute.dataType))
            .setDefault(ProtoTypes.toProtoValue(default, attribute.dataType))
            .setIsRequired(field.isRequired && default == null && !isMetadata)
            .setIsRowIndex(field.fieldId == MetadataColumns.ROW_POSITION.fieldId)
            .setIsDeletedFlag(field.fieldId == MetadataColumns.IS_DELETED.fieldId))
      }
      spec
    }

    private def describeColumn(
        field: NestedField,
        siblings: Option[MappedFields]): proto.ScanColumn.Builder = {
      val mapped = siblings.flatMap(fields => Option(fields.field(field.fieldId)))
      val column = proto.ScanColumn.newBuilder.setName(field.name).setFieldId(field.fieldId)
      mapped.foreach(mapping => column.addAllMappedNames(mapping.names))
      // The native reader applies defaults only to top-level columns.
      column.setIsRequired(field.isRequired || field.initialDefault != null)
      val children =
        Shim.when(field.`type`.isNestedType)(toVector(field.`type`.asNestedType.fields))
      for (child <- children.getOrElse(Nil))
        column.addChildren(
          describeColumn(child, mapped.flatMap(parent => Option(parent.nestedMapping))))
      column
    }

    override def splits(): (SplitSource, Seq[InputPartition]) = {
      val partitions = node.inputRDD.partitions.toVector.map {
        case planned: DataSourceRDDPartition =>
          new IcebergPartition(planned.inputPartitions.toVector)
        // Spark adds one empty partition to an empty scan that promises a single partition.
        case _ => new IcebergPartition(Vector.empty)
      }
      val columns = toVector(projection.columns).map(_.fieldId).zip(node.output.map(_.dataType))
      (new IcebergSplitSource(columns, node.readerFactory, node.supportsColumnar), partitions)
    }
  }
}

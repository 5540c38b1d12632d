package dev.bellows.connectors.iceberg

import org.apache.iceberg.{MetadataColumns, Table, TableProperties}
import org.apache.iceberg.mapping.{MappedFields, NameMappingParser}
import org.apache.iceberg.spark.SparkUtil
import org.apache.iceberg.types.Types.NestedField
import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.types.DataType

import dev.bellows.proto
import dev.bellows.serde.{ExpressionWriter, ProtoTypes, Unsupported}

/** Describes an Iceberg table's columns to the native reader. */
private[iceberg] object IcebergColumns {
  private val KnownMetadataColumns = Set(
    MetadataColumns.FILE_PATH.fieldId,
    MetadataColumns.ROW_POSITION.fieldId,
    MetadataColumns.IS_DELETED.fieldId,
    MetadataColumns.SPEC_ID.fieldId,
    MetadataColumns.PARTITION_COLUMN_ID,
    MetadataColumns.ROW_ID.fieldId,
    MetadataColumns.LAST_UPDATED_SEQUENCE_NUMBER.fieldId
  )

  /** The names of the table's fields in imported files, which have no field ids. */
  def nameMapping(table: Table): Option[MappedFields] =
    Option(table.properties.get(TableProperties.DEFAULT_NAME_MAPPING))
      .map(NameMappingParser.fromJson(_).asMappedFields)

  /** A scan of these fields, each with the type that Spark reads it as. */
  def describe(columns: Seq[(NestedField, DataType)], table: Table): proto.Scan.Builder = {
    val mapping = nameMapping(table)
    val spec = proto.Scan.newBuilder
      .setFormat(proto.Scan.Format.PARQUET)
      .setCaseSensitive(true)
      .setHasNameMapping(mapping.isDefined)
      .putOptions("datetimeRebaseMode", "CORRECTED")
      .putOptions("int96RebaseMode", "CORRECTED")
      .putOptions("signedOnly", "true")
    for ((field, dataType) <- columns) {
      val isMetadata = MetadataColumns.isMetadataColumn(field.fieldId)
      Unsupported.when(
        isMetadata && !KnownMetadataColumns(field.fieldId),
        s"no native reader for Iceberg's column ${field.name}")
      val default = SparkUtil.internalToSpark(field.`type`, field.initialDefault)
      spec.addColumns(
        describeField(field, mapping)
          .setType(ExpressionWriter.typeOf(dataType))
          .setDefault(ProtoTypes.toProtoValue(default, dataType))
          .setIsRequired(field.isRequired && default == null && !isMetadata)
          .setIsRowIndex(field.fieldId == MetadataColumns.ROW_POSITION.fieldId)
          .setIsDeletedFlag(field.fieldId == MetadataColumns.IS_DELETED.fieldId))
    }
    spec
  }

  private def describeField(
      field: NestedField,
      siblings: Option[MappedFields]): proto.ScanColumn.Builder = {
    val mapped = siblings.flatMap(fields => Option(fields.field(field.fieldId)))
    val column = proto.ScanColumn.newBuilder.setName(field.name).setFieldId(field.fieldId)
    mapped.foreach(mapping => column.addAllMappedNames(mapping.names))
    // The native reader applies defaults only to top-level columns.
    column.setIsRequired(field.isRequired || field.initialDefault != null)
    val children =
      Shim.when(field.`type`.isNestedType)(IcebergAccess.toVector(field.`type`.asNestedType.fields))
    for (child <- children.getOrElse(Nil))
      column.addChildren(
        describeField(child, mapped.flatMap(parent => Option(parent.nestedMapping))))
    column
  }
}

package dev.bellows.write

import scala.util.Try

import org.apache.parquet.column.ColumnDescriptor
import org.apache.parquet.hadoop.ParquetOutputFormat
import org.apache.parquet.schema.LogicalTypeAnnotation._
import org.apache.parquet.schema.PrimitiveType.PrimitiveTypeName._
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeReference}
import org.apache.spark.sql.catalyst.util.RebaseDateTime
import org.apache.spark.sql.execution.datasources.{WriteFilesExec, WriteJobDescription}
import org.apache.spark.sql.execution.datasources.parquet.{
  ParquetFileFormat,
  ParquetOptions,
  ParquetWriteSupport
}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types._

import dev.bellows.proto
import dev.bellows.proto.WrittenLeaf.Stored
import dev.bellows.serde.{ExpressionWriter, OperatorRef, PlanBuilder, Unsupported}
import dev.bellows.vector.UnsafeEncoding

/** Decides which Parquet writes can be native, and serialises the operator that encodes pages. */
private[bellows] object NativeParquetWrite {

  /** Lists a type and all types nested in it, parents first, each with its nullability. */
  private def flattenType(dataType: DataType, isNullable: Boolean): Seq[(DataType, Boolean)] =
    (UnsafeEncoding.sqlType(dataType), isNullable) +: (UnsafeEncoding.sqlType(dataType) match {
      case struct: StructType =>
        struct.flatMap(field => flattenType(field.dataType, field.nullable))
      case array: ArrayType => flattenType(array.elementType, array.containsNull)
      case map: MapType =>
        flattenType(map.keyType, false) ++ flattenType(map.valueType, map.valueContainsNull)
      case _ => Nil
    })

  /**
   * The key of the rebase mode setting for this type, if it has one. That setting says how to write
   * dates and timestamps so old that the Julian and Gregorian calendars disagree.
   */
  private def rebaseModeKey(dataType: DataType, conf: SQLConf): Option[String] = {
    val isInt96 = conf.parquetOutputTimestampType == SQLConf.ParquetOutputTimestampType.INT96
    Some(dataType).collect {
      case TimestampType if isInt96 => SQLConf.PARQUET_INT96_REBASE_MODE_IN_WRITE.key
      case TimestampType | DateType => SQLConf.PARQUET_REBASE_MODE_IN_WRITE.key
    }
  }

  private def isMode(mode: String, conf: SQLConf)(key: String) =
    conf.getConfString(key).equalsIgnoreCase(mode)

  /**
   * Throws [[Unsupported]] unless a native write would produce the same files as Spark's writer.
   */
  def check(write: WriteFilesExec): Unit = {
    val conf = write.conf
    Unsupported.when(
      write.fileFormat.getClass != classOf[ParquetFileFormat],
      s"no native writer for ${write.fileFormat}")
    Unsupported.when(
      conf.maxConcurrentOutputFileWriters > 0 && (write.partitionColumns.nonEmpty || write.bucketSpec.nonEmpty),
      s"${SQLConf.MAX_CONCURRENT_OUTPUT_FILE_WRITERS.key} leaves the rows unsorted"
    )
    for (column <- write.child.output; (nestedType, _) <- flattenType(column.dataType, true)) {
      val kind = ExpressionWriter.typeOf(nestedType).getKind
      Unsupported.when(
        kind == proto.DataType.Kind.OPAQUE || nestedType == NullType || nestedType == new StructType,
        s"no native writer for ${nestedType.catalogString}")
      rebaseModeKey(nestedType, conf)
        .filter(isMode("LEGACY", conf))
        .foreach(key => Unsupported(s"$key is LEGACY"))
    }
    val hadoopConf = write.session.sessionState.newHadoopConfWithOptions(write.options)
    ParquetWriteSettings
      .firstUnsupported(hadoopConf)
      .foreach(key => Unsupported(s"only Spark's writer honours $key"))
    val settings = Try {
      val codecName = new ParquetOptions(write.options, conf).compressionCodecClassName
      hadoopConf.set(ParquetOutputFormat.COMPRESSION, codecName)
      new ParquetWriteSettings(hadoopConf)
    }
    Unsupported.when(!settings.toOption.exists(_.areValid), "a setting of the write is invalid")
    nativeCodec(settings.get)
  }

  private def nativeCodec(settings: ParquetWriteSettings): proto.ParquetWrite.Codec =
    proto.ParquetWrite.Codec.values
      .find(_.name == settings.codec.name)
      .getOrElse(Unsupported(s"no native codec for ${settings.codec}"))

  def write(child: OperatorRef, job: WriteJobDescription, writer: PlanBuilder): OperatorRef = {
    val hadoopConf = job.serializableHadoopConf.value
    val allColumns = job.allColumns
    val settings = new ParquetWriteSettings(hadoopConf)
    val (keyed, keys) = writer.withKeyColumns(
      child.copy(output = allColumns),
      job.partitionColumns ++ job.bucketSpec.map(_.bucketIdExpression))
    def ordinalOf(column: Attribute) = allColumns.indexWhere(_.exprId == column.exprId)
    val spec = proto.ParquetWrite.newBuilder
      .addAllDataColumns(ExpressionWriter.boxed(job.dataColumns.map(ordinalOf)))
      .addAllKeyColumns(ExpressionWriter.boxed(keys))
      .setRowColumns(allColumns.length)
      .setCodec(nativeCodec(settings))
      .setCodecLevel(settings.zstdLevel)
      .setFileRows(job.maxRecordsPerFile.max(0L))
      .setGroupBytes(settings.rowGroupBytes)
      .setPageBytes(settings.pageBytes.toLong)
      .setPageRows(settings.pageRows.toLong)
      .setDictionaryBytes(settings.dictionaryBytes.toLong)
    val types = job.dataColumns.flatMap(column => flattenType(column.dataType, column.nullable))
    types.foreach { case (_, isNullable) => spec.addOptional(isNullable) }
    val leaves = new ParquetWriteSupport().init(hadoopConf).getSchema.getColumns
    for ((dataType, index) <- types.map(_._1).filterNot(UnsafeEncoding.appliesTo).zipWithIndex)
      spec.addLeaves(describeLeaf(dataType, leaves.get(index), writer.conf))
    val output = Seq("step", "bytes").map(AttributeReference(_, BinaryType)())
    writer.add(Seq(keyed), output)((operator, _) => operator.setParquetWrite(spec))
  }

  /** Describes how to store one leaf column, following the Parquet schema that Spark chose. */
  private def describeLeaf(dataType: DataType, column: ColumnDescriptor, conf: SQLConf) = {
    val primitive = column.getPrimitiveType
    val stored = (primitive.getPrimitiveTypeName, primitive.getLogicalTypeAnnotation) match {
      case (INT96, _) => Stored.INT96
      case (FIXED_LEN_BYTE_ARRAY, _) => Stored.BIG_ENDIAN
      case (INT32, _: DecimalLogicalTypeAnnotation) => Stored.INT32
      case (_, instant: TimestampLogicalTypeAnnotation) if instant.getUnit == TimeUnit.MILLIS =>
        Stored.THOUSANDTHS
      case (_, time: TimeLogicalTypeAnnotation) if time.getUnit == TimeUnit.MICROS =>
        Stored.THOUSANDTHS
      case _ => Stored.AS_IT_IS
    }
    val leaf = proto.WrittenLeaf.newBuilder.setStored(stored).setLength(primitive.getTypeLength)
    // In EXCEPTION mode, Spark refuses to write a value so old that the Julian and Gregorian
    // calendars disagree. `least` is the oldest value that may be written.
    if (rebaseModeKey(dataType, conf).exists(isMode("EXCEPTION", conf))) {
      leaf.setLeast(
        if (dataType == DateType) RebaseDateTime.lastSwitchGregorianDay.toLong
        else RebaseDateTime.lastSwitchGregorianTs)
    }
    leaf.setDefinition(column.getMaxDefinitionLevel)
  }
}

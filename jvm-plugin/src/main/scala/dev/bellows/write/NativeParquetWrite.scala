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

/** Says which writes can be native, and writes the operator that encodes their pages. */
private[bellows] object NativeParquetWrite {

  /** A type and each type inside it, parents first, with whether it can be null. */
  private def nodes(dataType: DataType, isNullable: Boolean): Seq[(DataType, Boolean)] =
    (UnsafeEncoding.sqlType(dataType), isNullable) +: (UnsafeEncoding.sqlType(dataType) match {
      case struct: StructType => struct.flatMap(field => nodes(field.dataType, field.nullable))
      case array: ArrayType => nodes(array.elementType, array.containsNull)
      case map: MapType => nodes(map.keyType, false) ++ nodes(map.valueType, map.valueContainsNull)
      case _ => Nil
    })

  /** The setting that says what becomes of a value from before the calendars agree. */
  private def rebasing(dataType: DataType, conf: SQLConf): Option[String] = {
    val isInt96 = conf.parquetOutputTimestampType == SQLConf.ParquetOutputTimestampType.INT96
    Some(dataType).collect {
      case TimestampType if isInt96 => SQLConf.PARQUET_INT96_REBASE_MODE_IN_WRITE.key
      case TimestampType | DateType => SQLConf.PARQUET_REBASE_MODE_IN_WRITE.key
    }
  }

  private def isMode(mode: String, conf: SQLConf)(key: String) =
    conf.getConfString(key).equalsIgnoreCase(mode)

  /** Throws unless the files would be what Spark's writer makes them. */
  def check(write: WriteFilesExec): Unit = {
    val conf = write.conf
    Unsupported.when(
      write.fileFormat.getClass != classOf[ParquetFileFormat],
      s"no native writer for ${write.fileFormat}")
    Unsupported.when(
      conf.maxConcurrentOutputFileWriters > 0 && (write.partitionColumns.nonEmpty || write.bucketSpec.nonEmpty),
      s"${SQLConf.MAX_CONCURRENT_OUTPUT_FILE_WRITERS.key} leaves the rows unsorted"
    )
    for (column <- write.child.output; (own, _) <- nodes(column.dataType, true)) {
      val kind = ExpressionWriter.typeOf(own).getKind
      Unsupported.when(
        kind == proto.DataType.Kind.OPAQUE || own == NullType || own == new StructType,
        s"no native writer for ${own.catalogString}")
      rebasing(own, conf)
        .filter(isMode("LEGACY", conf))
        .foreach(key => Unsupported(s"$key is LEGACY"))
    }
    val hadoop = write.session.sessionState.newHadoopConfWithOptions(write.options)
    ParquetWriteSettings
      .unknown(hadoop)
      .foreach(key => Unsupported(s"only Spark's writer honours $key"))
    val settings = Try {
      val codec = new ParquetOptions(write.options, conf).compressionCodecClassName
      hadoop.set(ParquetOutputFormat.COMPRESSION, codec)
      new ParquetWriteSettings(hadoop)
    }
    Unsupported.when(!settings.toOption.exists(_.areSound), "a setting of the write is invalid")
    codec(settings.get)
  }

  private def codec(settings: ParquetWriteSettings): proto.ParquetWrite.Codec =
    proto.ParquetWrite.Codec.values
      .find(_.name == settings.codec.name)
      .getOrElse(Unsupported(s"no native codec for ${settings.codec}"))

  def write(child: OperatorRef, job: WriteJobDescription, writer: PlanBuilder): OperatorRef = {
    val (hadoop, all) = (job.serializableHadoopConf.value, job.allColumns)
    val settings = new ParquetWriteSettings(hadoop)
    val (keyed, keys) = writer.withKeys(
      child.copy(output = all),
      job.partitionColumns ++ job.bucketSpec.map(_.bucketIdExpression))
    def place(column: Attribute) = all.indexWhere(_.exprId == column.exprId)
    val spec = proto.ParquetWrite.newBuilder
      .addAllDataColumns(ExpressionWriter.boxed(job.dataColumns.map(place)))
      .addAllKeyColumns(ExpressionWriter.boxed(keys))
      .setRowColumns(all.length)
      .setCodec(codec(settings))
      .setCodecLevel(settings.zstdLevel)
      .setFileRows(job.maxRecordsPerFile.max(0L))
      .setGroupBytes(settings.groupBytes)
      .setPageBytes(settings.pageBytes.toLong)
      .setPageRows(settings.pageRows.toLong)
      .setDictionaryBytes(settings.dictionaryBytes.toLong)
    val types = job.dataColumns.flatMap(column => nodes(column.dataType, column.nullable))
    types.foreach(node => spec.addOptional(node._2))
    val leaves = new ParquetWriteSupport().init(hadoop).getSchema.getColumns
    for ((dataType, index) <- types.map(_._1).filterNot(UnsafeEncoding.appliesTo).zipWithIndex)
      spec.addLeaves(leaf(dataType, leaves.get(index), writer.conf))
    val output = Seq("step", "bytes").map(AttributeReference(_, BinaryType)())
    writer.add(Seq(keyed), output)((operator, _) => operator.setParquetWrite(spec))
  }

  private def leaf(dataType: DataType, column: ColumnDescriptor, conf: SQLConf) = {
    val own = column.getPrimitiveType
    val stored = (own.getPrimitiveTypeName, own.getLogicalTypeAnnotation) match {
      case (INT96, _) => Stored.INT96
      case (FIXED_LEN_BYTE_ARRAY, _) => Stored.BIG_ENDIAN
      case (INT32, _: DecimalLogicalTypeAnnotation) => Stored.INT32
      case (_, instant: TimestampLogicalTypeAnnotation) if instant.getUnit == TimeUnit.MILLIS =>
        Stored.THOUSANDTHS
      case (_, time: TimeLogicalTypeAnnotation) if time.getUnit == TimeUnit.MICROS =>
        Stored.THOUSANDTHS
      case _ => Stored.AS_IT_IS
    }
    val leaf = proto.WrittenLeaf.newBuilder.setStored(stored).setLength(own.getTypeLength)
    if (rebasing(dataType, conf).exists(isMode("EXCEPTION", conf))) {
      leaf.setLeast(
        if (dataType == DateType) RebaseDateTime.lastSwitchGregorianDay.toLong
        else RebaseDateTime.lastSwitchGregorianTs)
    }
    leaf.setDefinition(column.getMaxDefinitionLevel)
  }
}

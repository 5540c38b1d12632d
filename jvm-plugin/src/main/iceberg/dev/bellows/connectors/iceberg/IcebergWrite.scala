package dev.bellows.connectors.iceberg

import scala.collection.mutable

import org.apache.hadoop.conf.Configuration
import org.apache.iceberg.{
  DataFile,
  FileFormat,
  MetadataColumns,
  PartitionKey,
  PartitionSpec,
  Schema,
  StructLike,
  Table
}
import org.apache.iceberg.TableProperties._
import org.apache.iceberg.encryption.PlaintextEncryptionManager
import org.apache.iceberg.io.OutputFileFactory
import org.apache.iceberg.parquet.ParquetSchemaUtil
import org.apache.iceberg.spark.SparkSchemaUtil
import org.apache.iceberg.types.Type.TypeID
import org.apache.iceberg.types.TypeUtil
import org.apache.parquet.hadoop.ParquetOutputFormat
import org.apache.parquet.schema.MessageTypeParser
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.UnsafeRow
import org.apache.spark.sql.connector.write._
import org.apache.spark.sql.types.StructType
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.serde.Unsupported
import dev.bellows.write.{NativeParquetWrite, ParquetLayout, ParquetWriteSettings}

/**
 * The state that the plan and the task writer of one Iceberg write share. Each task deserialises
 * one copy of all three. The constructor throws `Unsupported` if the write must be left to Iceberg.
 */
private final class IcebergWrite(sparkWrite: Write) extends Serializable {
  import IcebergAccess.field
  import IcebergWrite._

  Unsupported.when(
    sparkWrite.getClass.getSuperclass.getSimpleName != "SparkWrite",
    "no native writer for delete files")

  val schema: Schema = field(sparkWrite, "writeSchema")
  val spec: PartitionSpec =
    field[Table](sparkWrite, "table").specs.get(field[Int](sparkWrite, "outputSpecId"))
  val targetFileBytes: Long = field[Long](sparkWrite, "targetFileSize").max(1)

  /** Whether the rows of different partitions may be mixed. */
  val isFanout: Boolean = field(sparkWrite, "useFanoutWriter")

  /** The types of the query's columns, which may be narrower than the table's. */
  private val rowType: StructType = field(sparkWrite, "dsSchema")
  private val settings = parquetSettings(sparkWrite)
  checkSupport(sparkWrite, schema, spec)
  NativeParquetWrite.checkSettings(hadoopConf)

  private def hadoopConf = {
    val conf = new Configuration(false)
    settings.foreach { case (key, value) => conf.set(key, value) }
    conf
  }

  /** Iceberg shades its Parquet library, so the schema crosses to Spark's as text. */
  @transient lazy val layout = new ParquetLayout(
    SparkSchemaUtil.convert(schema),
    MessageTypeParser.parseMessageType(ParquetSchemaUtil.convert(schema, "table").toString),
    new ParquetWriteSettings(hadoopConf)
  )

  @transient private var taskWriter: TaskWriter = _

  /** Replaces Iceberg's factory of task writers. */
  def writerFactory(original: DataWriterFactory): DataWriterFactory = new DataWriterFactory {
    override def createWriter(partition: Int, task: Long): DataWriter[InternalRow] = {
      taskWriter = new TaskWriter(original, partition, task)
      taskWriter
    }
  }

  /**
   * Returns no rows for the task writer. Asking for the first row writes all of the task's files.
   */
  def rowsForIceberg(steps: Iterator[ColumnarBatch], rowWidth: Int): Iterator[InternalRow] =
    NativeParquetWrite.steps(steps).flatMap { case (step, bytes) =>
      if (step.hasNewFile) {
        val row = new UnsafeRow(rowWidth)
        row.pointTo(bytes, bytes.length)
        taskWriter.startFile(row)
      } else if (step.hasPage) taskWriter.openFile.get.pages.addPage(step.getPage, bytes)
      else taskWriter.openFile.get.pages.endRowGroup(step.getGroupRows)
      Iterator.empty
    }

  private final class TaskWriter(factory: DataWriterFactory, partition: Int, task: Long)
      extends DataWriter[InternalRow] {
    private val table = field[Broadcast[Table]](factory, "tableBroadcast").value
    private val sortOrder = table.sortOrders.get(field[Int](factory, "sortOrderId"))

    // Iceberg's names end the operation's id with the epoch, which is 0 outside a stream.
    private val names = OutputFileFactory
      .builderFor(table, partition, task)
      .format(FileFormat.PARQUET)
      .operationId(s"${field[String](factory, "queryId")}-0")
      .build
    private val rowWrapper = IcebergAccess
      .construct[StructLike](connectorClass("InternalRowWrapper"), rowType, schema.asStruct)

    private val locations = mutable.Buffer.empty[String]
    private val finished = mutable.Buffer.empty[DataFile]
    var openFile: Option[IcebergDataFile] = None

    def startFile(firstRow: InternalRow): Unit = {
      finishFile()
      val key = Some(spec).filterNot(_.isUnpartitioned).map { _ =>
        val key = new PartitionKey(spec, schema)
        key.partition(IcebergAccess.call[StructLike](rowWrapper, "wrap", firstRow))
        key
      }
      val file = key.fold(names.newOutputFile)(names.newOutputFile(spec, _)).encryptingOutputFile
      locations += file.location
      openFile = Some(new IcebergDataFile(file, key, schema, layout))
    }

    private def finishFile(): Unit = {
      finished ++= openFile.map(_.finish(table, spec, sortOrder))
      openFile = None
    }

    override def write(row: InternalRow): Unit = throw new IllegalStateException(
      "a native write has no rows")

    override def commit(): WriterCommitMessage = {
      finishFile()
      val message = IcebergAccess.construct[WriterCommitMessage](
        connectorClass("SparkWrite$TaskCommit"),
        finished.toArray[DataFile])
      IcebergAccess.call[Unit](message, "reportOutputMetrics")
      message
    }

    override def abort(): Unit =
      try close()
      finally locations.foreach(table.io.deleteFile)

    override def close(): Unit = {
      val unfinished = openFile
      openFile = None
      unfinished.foreach(_.abandon())
    }
  }
}

private object IcebergWrite {
  import IcebergAccess.{field, toVector}

  private def connectorClass(name: String) = Class.forName(s"org.apache.iceberg.spark.source.$name")

  /**
   * The Parquet setting that each of Iceberg's properties stands for, and the property's default.
   */
  private val Properties = Map[String, (String, Any)](
    PARQUET_COMPRESSION -> ((ParquetOutputFormat.COMPRESSION, "gzip")),
    PARQUET_COMPRESSION_LEVEL -> ((ParquetWriteSettings.ZstdLevel, 3)),
    PARQUET_ROW_GROUP_SIZE_BYTES -> ((
      ParquetOutputFormat.BLOCK_SIZE,
      PARQUET_ROW_GROUP_SIZE_BYTES_DEFAULT)),
    PARQUET_PAGE_SIZE_BYTES -> ((ParquetOutputFormat.PAGE_SIZE, PARQUET_PAGE_SIZE_BYTES_DEFAULT)),
    PARQUET_PAGE_ROW_LIMIT -> ((
      ParquetOutputFormat.PAGE_ROW_COUNT_LIMIT,
      PARQUET_PAGE_ROW_LIMIT_DEFAULT)),
    PARQUET_DICT_SIZE_BYTES -> ((
      ParquetOutputFormat.DICTIONARY_PAGE_SIZE,
      PARQUET_DICT_SIZE_BYTES_DEFAULT))
  )

  private def parquetSettings(write: Write): Map[String, String] = {
    val sources = Seq(
      field[Table](write, "table").properties,
      field[java.util.Map[String, String]](write, "writeProperties"))
    val properties = sources
      .flatMap(source => toVector(source.entrySet))
      .map(entry => entry.getKey -> entry.getValue)
      .toMap
    for ((key, value) <- properties
      if key.startsWith("write.parquet.") || key.startsWith("parquet.")) {
      val isSupported = key match {
        case PARQUET_COMPRESSION_LEVEL =>
          properties.get(PARQUET_COMPRESSION).exists(_.equalsIgnoreCase("zstd"))
        // These only matter for VARIANT columns, which are not written natively.
        case _ if key.contains("variant") => true
        case _ => Properties.contains(key)
      }
      Unsupported.when(!isSupported && value != null, s"only Iceberg's writer honours $key")
    }
    val fixed = Map(
      ParquetOutputFormat.MAX_PADDING_BYTES -> "0",
      ParquetOutputFormat.STATISTICS_TRUNCATE_LENGTH -> Int.MaxValue.toString)
    fixed ++ Properties.map { case (property, (setting, default)) =>
      setting -> properties.get(property).flatMap(Option(_)).getOrElse(default.toString)
    }
  }

  private val WrittenTypes = {
    import TypeID._
    Set(
      BOOLEAN,
      INTEGER,
      LONG,
      FLOAT,
      DOUBLE,
      DATE,
      TIMESTAMP,
      STRING,
      BINARY,
      DECIMAL,
      STRUCT,
      LIST,
      MAP)
  }

  private def checkSupport(write: Write, schema: Schema, spec: PartitionSpec): Unit = {
    val format = field[FileFormat](write, "format")
    Unsupported.when(format != FileFormat.PARQUET, s"no native writer for Iceberg's $format files")
    Unsupported.when(
      !field[Table](write, "table").encryption.isInstanceOf[PlaintextEncryptionManager],
      "no native writer for encrypted files")
    for (column <- toVector(TypeUtil.indexById(schema.asStruct).values)) {
      Unsupported.when(
        MetadataColumns.isMetadataColumn(column.fieldId),
        s"no native writer for Iceberg's column ${column.name}")
      Unsupported.when(
        !WrittenTypes(column.`type`.typeId),
        s"no native writer for Iceberg's type ${column.`type`}")
    }
    NativeParquetWrite.checkColumns(field[StructType](write, "dsSchema").map(_.dataType))
    for (partition <- toVector(spec.fields) if !partition.transform.isVoid) {
      // Native keys treat 0.0 and -0.0 as equal, and Iceberg does not.
      val isSupported = Option(schema.findType(partition.sourceId)).exists(source =>
        !Set(TypeID.FLOAT, TypeID.DOUBLE)(source.typeId))
      Unsupported.when(!isSupported, s"no native writer for the partition field ${partition.name}")
    }
  }
}

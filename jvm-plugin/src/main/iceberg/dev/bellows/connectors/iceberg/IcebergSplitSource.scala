package dev.bellows.connectors.iceberg

import java.io.{IOException, UncheckedIOException}
import java.nio.ByteBuffer

import scala.collection.mutable
import scala.util.Try

import org.apache.hadoop.fs.LocalFileSystem
import org.apache.iceberg._
import org.apache.iceberg.hadoop.HadoopInputFile
import org.apache.iceberg.io.{FileIO, InputFile}
import org.apache.iceberg.spark.{SparkSchemaUtil, SparkUtil}
import org.apache.iceberg.util.PartitionUtil
import org.apache.spark.TaskContext
import org.apache.spark.sql.bellows.{QueryAccess, Shim}
import org.apache.spark.sql.connector.read.{InputPartition, PartitionReader, PartitionReaderFactory}
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.memory.HeapBuffers
import dev.bellows.proto
import dev.bellows.proto.ColumnOverride.Kind
import dev.bellows.runtime.{SplitSource, TaskScan}
import dev.bellows.scan.RemoteFile
import dev.bellows.serde.ProtoTypes
import dev.bellows.vector.RowsToBatches

/** Iceberg's partitions for one task. A storage-partitioned join can give a task several. */
private final class IcebergPartition(val parts: Vector[InputPartition]) extends InputPartition {
  override def preferredLocations: Array[String] = parts.flatMap(_.preferredLocations.toSeq).toArray
}

/**
 * Gives tasks access to an Iceberg scan's files, through the table's own `FileIO`.
 *
 * @param scanColumns
 *   the field id and the type of each column
 */
private final class IcebergSplitSource(
    scanColumns: Vector[(Int, DataType)],
    icebergReaders: PartitionReaderFactory,
    readsBatches: Boolean)
    extends SplitSource {

  override def open(partition: InputPartition, context: TaskContext): TaskScan = {
    val parts = partition.asInstanceOf[IcebergPartition].parts
    new IcebergTaskScan(
      parts.flatMap(part => IcebergAccess.tasks(part).map(new Split(part, _))),
      context)
  }

  private final class Split(val partition: InputPartition, val task: FileScanTask) {
    def table: Table = IcebergAccess.call(partition, "table")
    def io: FileIO = IcebergAccess.call(partition, "io")

    /** `indexOf` gives the number by which the native library asks for a delete file's bytes. */
    def describe(indexOf: DeleteFile => Int): proto.FileSplit = {
      val split = proto.FileSplit.newBuilder.setUri(task.file.location)
      split.setStart(task.start).setLength(task.length).setFileSize(task.file.fileSizeInBytes)
      if (IcebergSplitSource.fallbackReason(task).isDefined) split.setHostReads(true)
      else {
        localPath(io.newInputFile(task.file)).foreach(split.setLocalPath)
        if (!PositionDeletes.loadedByIceberg(task).isEmpty)
          split.setDeletes(proto.FileSplit.Deletes.LISTS_DELETED)
        val positionFiles = PositionDeletes.readNatively(task)
        if (positionFiles.nonEmpty) {
          val deletes = proto.PositionDeletes.newBuilder
          positionFiles.foreach(file => deletes.addFiles(wholeFile(file, indexOf)))
          split.setPositionDeletes(
            deletes.setColumns(IcebergColumns.describe(PositionDeletes.Columns, table)))
        }
        overrides(scanColumns).foreach(split.addOverrides(_))
        EqualityDeletes
          .of(task)
          .foreach(deletes => split.addEqualityDeletes(describe(deletes, indexOf)))
      }
      split.build
    }

    private def describe(deletes: EqualityDeletes, indexOf: DeleteFile => Int) = {
      val keys = (deletes.keys :+ MetadataColumns.ROW_POSITION).map(field =>
        (field, SparkSchemaUtil.convert(field.`type`)))
      val spec = proto.EqualityDeletes.newBuilder.setKeys(IcebergColumns.describe(keys, table))
      overrides(keys.map { case (field, dataType) => (field.fieldId, dataType) })
        .foreach(spec.addOverrides(_))
      deletes.files.foreach(file => spec.addFiles(wholeFile(file, indexOf)))
      spec
    }

    private def wholeFile(file: DeleteFile, indexOf: DeleteFile => Int): proto.FileSplit = {
      val size = file.fileSizeInBytes
      val whole = proto.FileSplit.newBuilder.setUri(file.location).setLength(size).setFileSize(size)
      localPath(io.newInputFile(file)).foreach(whole.setLocalPath)
      whole.setHostIndex(indexOf(file)).build
    }

    private def localPath(file: InputFile): Option[String] = Some(file).collect {
      case local: HadoopInputFile if local.getFileSystem.isInstanceOf[LocalFileSystem] =>
        local.getFileSystem.makeQualified(local.getPath).toUri.getPath
    }

    /** The values of identity partitions and metadata columns, which the manifest holds. */
    private def overrides(columns: Seq[(Int, DataType)]): Seq[proto.ColumnOverride.Builder] = {
      val readsPartition = columns.exists(_._1 == MetadataColumns.PARTITION_COLUMN_ID)
      val partitionType = Shim.when(readsPartition)(Partitioning.partitionType(table))
      val constants =
        PartitionUtil.constantsMap(task, partitionType.orNull, SparkUtil.internalToSpark(_, _))
      columns.zipWithIndex.flatMap { case ((id, dataType), index) =>
        def overridden(kind: Kind, value: Any) = Some(
          proto.ColumnOverride.newBuilder
            .setColumn(index)
            .setKind(kind)
            .setValue(ProtoTypes.toProtoValue(value, dataType)))
        val (value, isRowId) = (constants.get(id): Any, id == MetadataColumns.ROW_ID.fieldId)
        if (isRowId || id == MetadataColumns.LAST_UPDATED_SEQUENCE_NUMBER.fieldId) {
          // A row inherits its lineage from its file, unless a rewrite has stored it in the file.
          if (task.file.firstRowId == null || value == null) overridden(Kind.CONSTANT, null)
          else overridden(if (isRowId) Kind.IF_NULL_PLUS_ROW_INDEX else Kind.IF_NULL, value)
        } else if (constants.containsKey(id)) overridden(Kind.CONSTANT, value)
        else None
      }
    }
  }

  private final class IcebergTaskScan(all: Vector[Split], context: TaskContext) extends TaskScan {

    /** The delete files, which the native library numbers after the splits. */
    private[this] val deleteFiles = mutable.Buffer.empty[DeleteFile]

    /** The open file, with its number. */
    private[this] var remote: Option[(Int, RemoteFile)] = None
    private[this] var icebergReader: Option[PartitionReader[_]] = None
    private[this] lazy val prefetchBuffers = HeapBuffers(context)

    /** Iceberg's reader does not add to the task's input metrics. */
    override def rowsReadBySpark: Long = 0L

    override lazy val splits: proto.FilePartition = {
      def numbered(file: DeleteFile) = all.length + (deleteFiles += file).length - 1
      val partition = proto.FilePartition.newBuilder
      all.foreach(split => partition.addSplits(split.describe(numbered)))
      partition.build
    }

    override def enterSplit(split: Option[Int]): Unit = {
      close()
      split.map(all(_).task) match {
        case Some(task) => QueryAccess.setInputFile(task.file.location, task.start, task.length)
        case None => QueryAccess.setInputFile(None)
      }
    }

    override def prefetch(split: Int, ranges: Seq[(Long, Long)]): Unit =
      remoteFile(split).prefetch(ranges)

    override def read(split: Int, offset: Long, into: ByteBuffer): Unit =
      remoteFile(split).read(offset, into)

    private def remoteFile(index: Int): RemoteFile = {
      if (!remote.exists(_._1 == index)) {
        close()
        val (file, size) = all.lift(index).map(_.task.file) match {
          case Some(data) => (all(index).io.newInputFile(data), data.fileSizeInBytes)
          case None =>
            val deletes = deleteFiles(index - all.length)
            (all.head.io.newInputFile(deletes), deletes.fileSizeInBytes)
        }
        val stream = IcebergFiles.remoteStream(file)
        remote = Some((index, new RemoteFile(stream, size, prefetchBuffers.resize)))
      }
      remote.get._2
    }

    override def deletionBitmap(index: Int): Array[Byte] = {
      val split = all(index)
      val isCached = IcebergAccess.call[Boolean](split.partition, "cacheDeleteFilesOnExecutors")
      new PositionDeletes(split.table, split.io, isCached).bitmap(split.task)
    }

    override def readWithSpark(split: Int): Iterator[ColumnarBatch] = {
      val partition = IcebergAccess.withTasks(
        all(split).partition,
        java.util.Collections.singletonList(all(split).task))
      def items[T](reader: PartitionReader[T]) = {
        icebergReader = Some(reader)
        Iterator.continually(reader).takeWhile(_.next()).map(_.get)
      }
      if (readsBatches) items(icebergReaders.createColumnarReader(partition))
      else
        RowsToBatches(items(icebergReaders.createReader(partition)), scanColumns.map(_._2), context)
    }

    /** Reads the split again with Iceberg's reader, to get Iceberg's own error for it. */
    override def cannotRead(split: Int, message: String): Throwable =
      Try(readWithSpark(split).foreach(_ => ())).failed
        .getOrElse(new UncheckedIOException(new IOException(message)))

    override def close(): Unit = {
      val (file, reader) = (remote, icebergReader)
      remote = None
      icebergReader = None
      try file.foreach(_._2.close())
      finally reader.foreach(_.close())
    }
  }
}

private object IcebergSplitSource {

  /** The reason why only Iceberg's reader can read a split, if there is one. */
  def fallbackReason(task: FileScanTask): Option[String] = {
    val deletes = IcebergAccess.toVector(task.deletes)
    if (task.file.format != FileFormat.PARQUET)
      Some(s"no native reader for Iceberg's ${task.file.format} files")
    else if (task.file.keyMetadata != null || deletes.exists(_.keyMetadata != null))
      Some("no native reader for encrypted files")
    else EqualityDeletes.fallbackReason(task)
  }
}

package dev.bellows.connectors.iceberg

import java.io.{IOException, UncheckedIOException}
import java.nio.ByteBuffer

import scala.util.Try

import org.apache.hadoop.fs.LocalFileSystem
import org.apache.iceberg._
import org.apache.iceberg.hadoop.HadoopInputFile
import org.apache.iceberg.io.FileIO
import org.apache.iceberg.spark.SparkUtil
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
 * @param columns
 *   the field id and the type of each column
 */
private final class IcebergSplitSource(
    columns: Vector[(Int, DataType)],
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

    def describe: proto.FileSplit = {
      val split = proto.FileSplit.newBuilder.setUri(task.file.location)
      split.setStart(task.start).setLength(task.length).setFileSize(task.file.fileSizeInBytes)
      if (IcebergSplitSource.fallbackReason(task).isDefined) split.setHostReads(true)
      else {
        io.newInputFile(task.file) match {
          case file: HadoopInputFile if file.getFileSystem.isInstanceOf[LocalFileSystem] =>
            split.setLocalPath(file.getFileSystem.makeQualified(file.getPath).toUri.getPath)
          case _ =>
        }
        if (!task.deletes.isEmpty) split.setDeletes(proto.FileSplit.Deletes.LISTS_DELETED)
        overrides.foreach(split.addOverrides(_))
      }
      split.build
    }

    /** The values of identity partitions and metadata columns, which the manifest holds. */
    private def overrides: Seq[proto.ColumnOverride.Builder] = {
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
    private[this] var remote: Option[RemoteFile] = None
    private[this] var icebergReader: Option[PartitionReader[_]] = None
    private[this] lazy val prefetchBuffers = HeapBuffers(context)

    /** Iceberg's reader does not add to the task's input metrics. */
    override def rowsReadBySpark: Long = 0L

    override def splits: proto.FilePartition =
      all
        .foldLeft(proto.FilePartition.newBuilder)((builder, split) =>
          builder.addSplits(split.describe))
        .build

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

    private def remoteFile(split: Int): RemoteFile = {
      if (remote.isEmpty) {
        val file = all(split).task.file
        val stream = IcebergFiles.remoteStream(all(split).io.newInputFile(file))
        remote = Some(new RemoteFile(stream, file.fileSizeInBytes, prefetchBuffers.resize))
      }
      remote.get
    }

    override def deletionBitmap(index: Int): Array[Byte] = {
      val split = all(index)
      val isCached = IcebergAccess.call[Boolean](split.partition, "cacheDeleteFilesOnExecutors")
      new PositionDeletes(split.table, split.io, isCached).bitmap(split.task)
    }

    override def readWithSpark(split: Int): Iterator[ColumnarBatch] = {
      val partition = IcebergAccess.withOnly(all(split).partition, all(split).task)
      def items[T](reader: PartitionReader[T]) = {
        icebergReader = Some(reader)
        Iterator.continually(reader).takeWhile(_.next()).map(_.get)
      }
      if (readsBatches) items(icebergReaders.createColumnarReader(partition))
      else RowsToBatches(items(icebergReaders.createReader(partition)), columns.map(_._2), context)
    }

    /** Reads the split again with Iceberg's reader, to get Iceberg's own error for it. */
    override def cannotRead(split: Int, message: String): Throwable =
      Try(readWithSpark(split).foreach(_ => ())).failed
        .getOrElse(new UncheckedIOException(new IOException(message)))

    override def close(): Unit = {
      val (file, reader) = (remote, icebergReader)
      remote = None
      icebergReader = None
      try file.foreach(_.close())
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
    else if (deletes.exists(_.content != FileContent.POSITION_DELETES))
      Some("no native reader for equality deletes")
    else None
  }
}

package dev.bellows.exec

import org.apache.hadoop.util.functional.FutureIO
import org.apache.spark.TaskContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.catalyst.{CatalystTypeConverters, FileSourceOptions}
import org.apache.spark.sql.catalyst.util.CaseInsensitiveMap
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.execution.datasources.{FilePartition, FileScanRDD, PartitionedFile}
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch
import org.apache.spark.util.SerializableConfiguration

import dev.bellows.boundary.{ProtoTypes, RowsToBatches}
import dev.bellows.memory.HeapBuffers
import dev.bellows.plan.LeanParquet
import dev.bellows.proto

/** How a scan's files are reached: directly, through Hadoop, or by Spark's own reader. */
private[exec] final class Files private (
    reader: OnDemand[FileScanRDD],
    readerIsColumnar: Boolean,
    types: Seq[DataType],
    partitionTypes: Seq[DataType],
    metadata: Seq[(PartitionedFile => Any, DataType)],
    hadoop: Option[Broadcast[SerializableConfiguration]],
    val ignoresMissing: Boolean)
    extends Stage.Leaf {

  def describe(file: PartitionedFile): proto.FileSplit = {
    val split = proto.FileSplit.newBuilder.setUri(file.urlEncodedPath)
    split.setStart(file.start).setLength(file.length).setFileSize(file.fileSize)
    if (Files.isLocal(file)) split.setLocalPath(file.pathUri.getPath)
    for ((dataType, index) <- partitionTypes.zipWithIndex) {
      val values = file.partitionValues
      split.addPartitionValues(
        ProtoTypes
          .value(if (values.isNullAt(index)) null else values.get(index, dataType), dataType))
    }
    for ((extract, dataType) <- metadata) {
      split.addPartitionValues(
        ProtoTypes.value(CatalystTypeConverters.convertToCatalyst(extract(file)), dataType))
    }
    split.build
  }

  def open(file: PartitionedFile, buffers: HeapBuffers): RemoteFile = {
    val system = file.toPath.getFileSystem(hadoop.get.value.value)
    // These spare an object store a request for the length, and reading on past a range.
    val stream = system
      .openFile(file.toPath)
      .opt("fs.option.openfile.length", file.fileSize.toString)
      .opt("fs.option.openfile.read.policy", "random")
    new RemoteFile(FutureIO.awaitFuture(stream.build), file.fileSize, buffers)
  }

  def readWithSpark(file: PartitionedFile, context: TaskContext): Iterator[ColumnarBatch] = {
    val read = reader.value.compute(FilePartition(0, Array(file)), context)
    if (readerIsColumnar) read.asInstanceOf[Iterator[ColumnarBatch]]
    else RowsToBatches(read, types, context)
  }
}

private[exec] object Files {
  private def isLocal(file: PartitionedFile) = file.pathUri.getScheme == "file"

  /** Spark lists, prunes, splits and buckets the files. */
  def of(scan: FileSourceScanExec): (Files, Seq[Stage.Share]) = {
    val reader = scan.inputRDD.asInstanceOf[FileScanRDD]
    val session = scan.relation.sparkSession
    val hadoop =
      Some(scan).filterNot(_ => reader.filePartitions.forall(_.files.forall(isLocal))).map { _ =>
        val conf = session.sessionState.newHadoopConfWithOptions(scan.relation.options)
        session.sparkContext.broadcast(
          new SerializableConfiguration(new LeanParquet.WithoutSources(conf)))
      }
    val types = scan.output.map(_.dataType).toList
    val extractors = scan.relation.fileFormat.fileConstantMetadataExtractors
    val files = new Files(
      new OnDemand(reader),
      scan.supportsColumnar,
      types,
      scan.relation.partitionSchema.map(_.dataType).toList,
      scan.fileConstantMetadataColumns.toList.map(column =>
        (extractors(column.name), column.dataType)),
      hadoop,
      new FileSourceOptions(CaseInsensitiveMap(scan.relation.options)).ignoreMissingFiles
    )
    (files, reader.filePartitions.map(Stage.Splits).toVector)
  }
}

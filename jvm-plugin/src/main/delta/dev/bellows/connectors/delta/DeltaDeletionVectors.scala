package dev.bellows.connectors.delta

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.fs.Path
import org.apache.spark.sql.delta.DeltaParquetFileFormat.{
  FILE_ROW_INDEX_FILTER_ID_ENCODED,
  FILE_ROW_INDEX_FILTER_TYPE
}
import org.apache.spark.sql.delta.RowIndexFilterType
import org.apache.spark.sql.delta.actions.DeletionVectorDescriptor
import org.apache.spark.sql.delta.deletionvectors.{
  RoaringBitmapArray,
  RoaringBitmapArrayFormat,
  StoredBitmap
}
import org.apache.spark.sql.delta.storage.dv.HadoopFileSystemDVStore
import org.apache.spark.sql.execution.datasources.PartitionedFile

import dev.bellows.proto.FileSplit.Deletes
import dev.bellows.scan.DeletionVectors

/** Loads the deletion vector that Delta's file index attaches to each split. */
private final class DeltaDeletionVectors(tablePath: Option[String]) extends DeletionVectors {
  override def kind(file: PartitionedFile): Deletes = {
    val attached = file.otherConstantMetadataColumnValues
    attached.get(FILE_ROW_INDEX_FILTER_TYPE) match {
      case None if !attached.contains(FILE_ROW_INDEX_FILTER_ID_ENCODED) => Deletes.NO_DELETES
      case Some(RowIndexFilterType.IF_NOT_CONTAINED) => Deletes.LISTS_REMAINING
      case _ => Deletes.LISTS_DELETED
    }
  }

  override def load(file: PartitionedFile, conf: Configuration): Array[Byte] = {
    val attached = file.otherConstantMetadataColumnValues
    require(attached.contains(FILE_ROW_INDEX_FILTER_TYPE), "a deletion vector has no filter type")
    val encoded = attached(FILE_ROW_INDEX_FILTER_ID_ENCODED).toString
    val descriptor = DeletionVectorDescriptor.deserializeFromBase64(encoded)
    val bitmap =
      if (descriptor.cardinality == 0) new RoaringBitmapArray
      else
        StoredBitmap
          .create(descriptor, new Path(tablePath.get))
          .load(new HadoopFileSystemDVStore(conf))
    // Delta puts a 4-byte magic number before the bitmap.
    bitmap.serializeAsByteArray(RoaringBitmapArrayFormat.Portable).drop(4)
  }
}

package dev.bellows.connectors.iceberg

import java.util.function.Supplier

import org.apache.iceberg.{
  DeleteFile,
  FileContent,
  FileFormat,
  FileScanTask,
  MetadataColumns,
  Table
}
import org.apache.iceberg.data.BaseDeleteLoader
import org.apache.iceberg.io.FileIO
import org.apache.iceberg.spark.SparkExecutorCache
import org.apache.iceberg.types.Types.NestedField
import org.apache.iceberg.util.ContentFileUtil
import org.apache.spark.sql.types.{DataType, LongType, StringType}

/**
 * Loads deletion vectors, and position delete files that cover several data files, with Iceberg's own loader.
 *
 * @param isCached
 *   whether the user's settings let Iceberg keep delete files in its executor cache
 */
private final class PositionDeletes(table: Table, io: FileIO, isCached: Boolean)
    extends BaseDeleteLoader(io.newInputFile(_)) {
  private[this] val cache = if (isCached) Option(SparkExecutorCache.getOrCreate) else None

  override protected def canCache(size: Long): Boolean = cache.exists(size < _.maxEntrySize)

  override protected def getOrLoad[V](key: String, load: Supplier[V], size: Long): V =
    cache.get.getOrLoad(table.name, key, load, size)

  /** The rows that those files delete from the task's file, as a portable 64-bit Roaring bitmap. */
  def bitmap(task: FileScanTask): Array[Byte] = {
    val vector =
      loadPositionDeletes(PositionDeletes.loadedByIceberg(task), task.file.location).serialize
    // A deletion vector has a length and a magic number, the bitmap, and a checksum.
    val bitmap = new Array[Byte](vector.remaining - 12)
    vector.position(vector.position() + 8).get(bitmap)
    bitmap
  }
}

private object PositionDeletes {

  /** The columns of a position delete file. */
  val Columns: Seq[(NestedField, DataType)] =
    Seq(MetadataColumns.DELETE_FILE_PATH -> StringType, MetadataColumns.DELETE_FILE_POS -> LongType)

  /**
   * The native reader reads a delete file again for each split. So it leaves a file that covers
   * several data files to Iceberg's loader, which is far slower but has a cache.
   */
  private def isNative(file: DeleteFile) =
    file.format == FileFormat.PARQUET && ContentFileUtil.isFileScoped(file)

  private def filesOf(task: FileScanTask) =
    IcebergAccess.toVector(task.deletes).filter(_.content == FileContent.POSITION_DELETES)

  def readNatively(task: FileScanTask): Seq[DeleteFile] = filesOf(task).filter(isNative)

  def loadedByIceberg(task: FileScanTask): java.util.List[DeleteFile] =
    java.util.List.of(filesOf(task).filterNot(isNative): _*)
}

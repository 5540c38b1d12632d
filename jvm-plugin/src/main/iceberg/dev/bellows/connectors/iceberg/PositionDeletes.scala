package dev.bellows.connectors.iceberg

import java.util.function.Supplier

import org.apache.iceberg.{DeleteFile, FileContent, FileScanTask, Table}
import org.apache.iceberg.data.BaseDeleteLoader
import org.apache.iceberg.io.FileIO
import org.apache.iceberg.spark.SparkExecutorCache

/**
 * Loads position delete files and deletion vectors with Iceberg's own loader.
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

  /** The deleted rows of the task's file, as a portable 64-bit Roaring bitmap. */
  def bitmap(task: FileScanTask): Array[Byte] = {
    val vector = loadPositionDeletes(PositionDeletes.filesOf(task), task.file.location).serialize
    // A deletion vector has a length and a magic number, the bitmap, and a checksum.
    val bitmap = new Array[Byte](vector.remaining - 12)
    vector.position(vector.position() + 8).get(bitmap)
    bitmap
  }
}

private object PositionDeletes {
  def filesOf(task: FileScanTask): java.util.List[DeleteFile] = {
    val files = new java.util.ArrayList(task.deletes)
    files.removeIf(_.content != FileContent.POSITION_DELETES)
    files
  }
}

package dev.bellows.connectors.iceberg

import org.apache.iceberg.{DeleteFile, FileContent, FileFormat, FileScanTask}
import org.apache.iceberg.types.Type.TypeID._
import org.apache.iceberg.types.Types.NestedField

/** The equality delete files of one split that have the same key columns. */
private final case class EqualityDeletes(keys: Seq[NestedField], files: Seq[DeleteFile])

private object EqualityDeletes {

  /**
   * The native reader reads a split's delete files for that split alone. With more files than this,
   * Iceberg's reader is used, as it caches them.
   */
  private val MaxFiles = 32

  /** Floating-point keys are left out, because native keys treat 0.0 and -0.0 as equal. */
  private val KeyTypes = Set(BOOLEAN, INTEGER, LONG, DATE, TIMESTAMP, STRING, BINARY, DECIMAL)

  def filesOf(task: FileScanTask): Vector[DeleteFile] =
    IcebergAccess.toVector(task.deletes).filter(_.content == FileContent.EQUALITY_DELETES)

  /** A key is `None` if it is nested, or has been dropped from the table. */
  private def keysOf(file: DeleteFile, task: FileScanTask): Seq[Option[NestedField]] =
    IcebergAccess
      .toVector(file.equalityFieldIds)
      .map(id => Option(task.schema.asStruct.field(id.intValue)))

  def fallbackReason(task: FileScanTask): Option[String] = {
    val files = filesOf(task)
    def hasNativeKeys(file: DeleteFile) =
      keysOf(file, task).forall(_.exists(key => KeyTypes(key.`type`.typeId)))
    if (files.length > MaxFiles) Some(s"a file has more than $MaxFiles equality delete files")
    else if (files.exists(_.format != FileFormat.PARQUET))
      Some("no native reader for equality deletes that are not Parquet")
    else if (!files.forall(hasNativeKeys))
      Some("no native reader for equality deletes by a nested, dropped or floating-point column")
    else None
  }

  /** The task must have no [[fallbackReason]]. */
  def of(task: FileScanTask): Seq[EqualityDeletes] =
    filesOf(task).groupBy(keysOf(_, task).flatten).toVector.map { case (keys, files) =>
      EqualityDeletes(keys, files)
    }
}

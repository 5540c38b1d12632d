package dev.bellows.connectors.iceberg

import java.util.Arrays

import org.apache.iceberg.FileScanTask
import org.apache.iceberg.util.TableScanUtil
import org.apache.spark.sql.connector.read.InputPartition

/**
 * Packs an Iceberg scan's splits into fewer tasks.
 *
 * Iceberg shrinks its splits, to as little as 16 MiB, until there is one for each shuffle
 * partition. A native task reads that much in a few milliseconds, which is less than the task costs
 * to start. Small tasks also leave a partial aggregate little to combine.
 */
private[iceberg] object SplitPacking {

  /** Returns tasks of at most about the table's split size, in a multiple of `cores`. */
  def apply(
      partitions: Vector[InputPartition],
      sizes: IcebergAccess.SplitSizes,
      cores: Int): Vector[InputPartition] = {
    def weight(task: FileScanTask) = task.length.max(sizes.openFileCost).max(1L).toDouble
    val splits = partitions.flatMap(partition => IcebergAccess.tasks(partition).map((partition, _)))
    val total = splits.map { case (_, task) => weight(task) }.sum
    val count = math.ceil(total / sizes.target / cores) * cores
    if (count >= partitions.length) partitions
    else {
      val inFileOrder = splits.sortBy { case (_, task) => (task.file.location, task.start) }
      val weightsBefore = inFileOrder.scanLeft(0.0) { case (sum, (_, task)) => sum + weight(task) }
      // Each split goes to the task in which the midpoint of its weight falls.
      val byTask = inFileOrder.zip(weightsBefore).groupBy { case ((_, task), before) =>
        ((before + weight(task) / 2) * count / total).toInt
      }
      byTask.toVector.sortBy(_._1).map { case (_, members) =>
        val (owners, tasks) = members.map(_._1).unzip
        // Merging a file's adjacent splits saves reading its footer and its deletes for each one.
        IcebergAccess.withTasks(owners.head, TableScanUtil.mergeTasks(Arrays.asList(tasks: _*)))
      }
    }
  }
}

package dev.bellows.connectors.iceberg

import java.util.IdentityHashMap

import scala.collection.concurrent.TrieMap

import org.apache.iceberg.Table
import org.apache.iceberg.io.FileIO
import org.apache.spark.SparkContext
import org.apache.spark.api.java.JavaSparkContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.execution.datasources.v2.DataSourceV2ScanRelation

/**
 * Makes a query's scans of one table share their broadcasts.
 *
 * Iceberg broadcasts the table and its `FileIO`, each with the whole Hadoop configuration, whenever
 * Spark creates a physical scan. AQE does so for every pending scan after every stage. A scan
 * broadcasts through its own `JavaSparkContext`, which is replaced here.
 */
private[bellows] object IcebergBroadcasts extends (LogicalPlan => Unit) {
  private val ContextField = "sparkContext"

  /** Broadcasts only the first value of each class: one table, and one `FileIO`. */
  private final class SharingContext(context: SparkContext) extends JavaSparkContext(context) {
    private val broadcasts = TrieMap.empty[Class[_], Broadcast[_]]

    override def broadcast[T](value: T): Broadcast[T] =
      broadcasts.getOrElseUpdate(value.getClass, super.broadcast(value)).asInstanceOf[Broadcast[T]]
  }

  override def apply(query: LogicalPlan): Unit = {
    val contexts = new IdentityHashMap[Table, IdentityHashMap[FileIO, SharingContext]]
    val scans = query.collectWithSubqueries { case table: DataSourceV2ScanRelation => table.scan }
    for (scan <- scans if IcebergScanProvider.readsDataFiles(scan))
      IcebergAccess.field[JavaSparkContext](scan, ContextField) match {
        case _: SharingContext =>
        case own =>
          val shared = contexts
            .computeIfAbsent(IcebergAccess.table(scan), _ => new IdentityHashMap)
            .computeIfAbsent(IcebergAccess.io(scan), _ => new SharingContext(own.sc))
          IcebergAccess.setField(scan, ContextField, shared)
      }
  }
}

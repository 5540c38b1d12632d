package org.apache.spark.sql.bellows

import org.apache.spark.{Partition, ShuffleDependency, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.scheduler.MapStatus
import org.apache.spark.shuffle.ShuffleWriteProcessor

/** Takes over writing a map task's output. Spark 3.5 passes the RDD, which has not started yet. */
private abstract class MapTaskProcessor extends ShuffleWriteProcessor {
  protected def writeRecords(
      records: Iterator[_],
      dependency: ShuffleDependency[_, _, _],
      mapId: Long,
      context: TaskContext): MapStatus

  final override def write(
      rdd: RDD[_],
      dependency: ShuffleDependency[_, _, _],
      mapId: Long,
      context: TaskContext,
      partition: Partition): MapStatus =
    writeRecords(rdd.iterator(partition, context), dependency, mapId, context)
}

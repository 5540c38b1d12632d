package org.apache.spark.sql.bellows

import org.apache.spark.{ShuffleDependency, TaskContext}
import org.apache.spark.scheduler.MapStatus
import org.apache.spark.shuffle.ShuffleWriteProcessor

/** Takes over writing a map task's output. */
private abstract class MapTaskProcessor extends ShuffleWriteProcessor {
  protected def writeRecords(
      records: Iterator[_],
      dependency: ShuffleDependency[_, _, _],
      mapId: Long,
      context: TaskContext): MapStatus

  final override def write(
      records: Iterator[_],
      dependency: ShuffleDependency[_, _, _],
      mapId: Long,
      mapIndex: Int,
      context: TaskContext): MapStatus = writeRecords(records, dependency, mapId, context)
}

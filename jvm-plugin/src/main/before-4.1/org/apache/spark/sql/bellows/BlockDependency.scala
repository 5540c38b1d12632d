package org.apache.spark.sql.bellows

import org.apache.spark.ShuffleDependency
import org.apache.spark.sql.catalyst.InternalRow

private class BlockDependency(parts: ShuffleAccess.Parts)
    extends ShuffleDependency[Int, InternalRow, InternalRow](
      parts.records,
      parts.partitioner,
      parts.serializer,
      shuffleWriterProcessor = parts.processor)

/** Before Spark 4.1 no shuffle asks for one. */
final class TaskChecksum extends Serializable {
  var value = 0L
}

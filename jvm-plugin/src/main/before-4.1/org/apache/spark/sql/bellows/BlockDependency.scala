package org.apache.spark.sql.bellows

import org.apache.spark.ShuffleDependency
import org.apache.spark.sql.catalyst.InternalRow

/** The dependency of a shuffle of column blocks, for Spark versions without row checksums. */
private class BlockDependency(args: ShuffleAccess.DependencyArgs)
    extends ShuffleDependency[Int, InternalRow, InternalRow](
      args.records,
      args.partitioner,
      args.serializer,
      shuffleWriterProcessor = args.processor)

/** A placeholder that is never instantiated: shuffles have no row checksums before Spark 4.1. */
final class TaskChecksum extends Serializable {
  var value = 0L
}

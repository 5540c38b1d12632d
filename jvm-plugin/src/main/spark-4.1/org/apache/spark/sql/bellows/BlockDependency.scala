package org.apache.spark.sql.bellows

import org.apache.spark.ShuffleDependency
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.internal.SQLConf

/**
 * The dependency of a shuffle of column blocks. If a retried map task writes different rows, Spark
 * 4.1 reacts as it does for its own shuffles.
 */
private class BlockDependency(args: ShuffleAccess.DependencyArgs)
    extends ShuffleDependency[Int, InternalRow, InternalRow](
      args.records,
      args.partitioner,
      args.serializer,
      None, // keyOrdering
      None, // aggregator
      false, // mapSideCombine
      args.processor,
      args.checksum.toArray.flatMap(_.perPartition(args.partitioner.numPartitions)),
      SQLConf.get.shuffleChecksumMismatchFullRetryEnabled
    )

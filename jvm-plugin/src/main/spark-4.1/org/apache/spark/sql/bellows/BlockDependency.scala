package org.apache.spark.sql.bellows

import org.apache.spark.ShuffleDependency
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.internal.SQLConf

/** A shuffle that treats a changed retry as Spark 4.1's own do. */
private class BlockDependency(parts: ShuffleAccess.Parts)
    extends ShuffleDependency[Int, InternalRow, InternalRow](
      parts.records,
      parts.partitioner,
      parts.serializer,
      None,
      None,
      false,
      parts.processor,
      parts.checksum.toArray.flatMap(_.forEach(parts.partitioner.numPartitions)),
      SQLConf.get.shuffleChecksumMismatchFullRetryEnabled
    )

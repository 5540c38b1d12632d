package dev.bellows.connectors.delta

import org.apache.spark.sql.delta.stats.PreparedDeltaFileIndex

/** A copy of `index` for subclasses to change. Its constructor differs between Delta's releases. */
private abstract class PreparedIndexCopy(index: PreparedDeltaFileIndex)
    extends PreparedDeltaFileIndex(
      index.spark,
      index.deltaLog,
      index.path,
      index.catalogTableOpt,
      index.preparedScan,
      index.versionScanned)

package org.apache.spark.sql.bellows

import scala.reflect.ClassTag

import org.apache.spark.SparkContext
import org.apache.spark.rdd.{RDD, SQLPartitioningAwareUnionRDD}
import org.apache.spark.scheduler.MapStatus
import org.apache.spark.sql.catalyst.expressions.{Add, EvalMode, Expression}
import org.apache.spark.sql.catalyst.expressions.aggregate.Sum
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.storage.BlockManagerId

/** The APIs that changed in Spark 4.1, for that version and later ones. */
trait Shim41 {
  type TimeType = org.apache.spark.sql.types.TimeType
  type TimestampAddInterval = org.apache.spark.sql.catalyst.expressions.TimestampAddInterval

  /** The status of a finished map task, with the checksum of its rows. */
  private[bellows] def mapStatus(
      location: BlockManagerId,
      sizes: Array[Long],
      mapId: Long,
      rowChecksum: Long): MapStatus = MapStatus(location, sizes, mapId, rowChecksum)

  def maxBroadcastBytes(conf: SQLConf): Long = conf.maxBroadcastTableSizeInBytes

  /** Whether Spark checksums the rows of each map task, to detect a retry that differs. */
  def checksumsShuffles(conf: SQLConf): Boolean =
    conf.shuffleOrderIndependentChecksumEnabled || conf.shuffleChecksumMismatchFullRetryEnabled

  /** Whether Spark's `ColumnarToRowExec` can be placed directly above a columnar shuffle stage. */
  def supportsColumnarToRowOverShuffle: Boolean = true

  def evalMode(sum: Sum): EvalMode.Value = sum.evalContext.evalMode

  /** An addition with the same evaluation mode as `sum`. */
  def addWithModeOf(sum: Sum, left: Expression, right: Expression): Add =
    Add(left, right, sum.evalContext)

  /**
   * Makes the default resource profile reflect changed executor settings. There is nothing to do,
   * because these versions create the profile after they have started plugins.
   */
  val refreshDefaultProfile: SparkContext => Unit = _ => ()

  /** A union whose partition `i` is the concatenation of partition `i` of every RDD. */
  def zipUnion[T: ClassTag](rdds: Seq[RDD[T]], partitions: Int): RDD[T] =
    new SQLPartitioningAwareUnionRDD(rdds.head.context, rdds, partitions)
}

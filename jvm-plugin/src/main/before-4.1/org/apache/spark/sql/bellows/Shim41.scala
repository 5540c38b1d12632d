package org.apache.spark.sql.bellows

import org.apache.spark.SparkContext
import org.apache.spark.rdd.RDD
import org.apache.spark.resource.{ResourceProfile, ResourceProfileManager}
import org.apache.spark.scheduler.MapStatus
import org.apache.spark.sql.catalyst.expressions.{Add, EvalMode, Expression, TimeAdd}
import org.apache.spark.sql.catalyst.expressions.aggregate.Sum
import org.apache.spark.sql.execution.exchange.BroadcastExchangeExec
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.DataType
import org.apache.spark.storage.BlockManagerId

/** Stands in for `TimeType`, which Spark lacks before 4.1. It has no instances. */
sealed trait NoTimeType extends DataType

/** The APIs that changed in Spark 4.1, for earlier versions. See `since-4.1` for descriptions. */
trait Shim41 {
  type TimeType = NoTimeType
  type TimestampAddInterval = TimeAdd

  private[bellows] val mapStatus: (BlockManagerId, Array[Long], Long, Long) => MapStatus =
    (location, sizes, mapId, _) => MapStatus(location, sizes, mapId)

  val maxBroadcastBytes: SQLConf => Long = _ => BroadcastExchangeExec.MAX_BROADCAST_TABLE_BYTES

  val checksumsShuffles: SQLConf => Boolean = _ => false

  /**
   * In these versions `ColumnarToRowExec` asserts that its child is columnar, and the canonical
   * form of a shuffle query stage is not.
   */
  def supportsColumnarToRowOverShuffle: Boolean = false

  def evalMode(sum: Sum): EvalMode.Value = sum.evalMode

  def addWithModeOf(sum: Sum, left: Expression, right: Expression): Add =
    Add(left, right, sum.evalMode)

  /**
   * These versions create the default resource profile before they start plugins, and have no API
   * to replace it. So the whole `ResourceProfileManager` is replaced by reflection.
   */
  def refreshDefaultProfile(context: SparkContext): Unit = {
    ResourceProfile.clearDefaultProfile()
    val manager = classOf[SparkContext].getDeclaredField("_resourceProfileManager")
    manager.setAccessible(true)
    manager.set(context, new ResourceProfileManager(context.conf, context.listenerBus))
  }

  /** Never called, because a union reports no output partitioning in these versions. */
  def zipUnion[T](rdds: Seq[RDD[T]], partitions: Int): RDD[T] =
    throw new IllegalStateException(s"a union of ${rdds.length} claims $partitions partitions")
}

package org.apache.spark.sql.bellows

import org.apache.spark.SparkContext
import org.apache.spark.rdd.RDD
import org.apache.spark.resource.{ResourceProfile, ResourceProfileManager}
import org.apache.spark.sql.catalyst.expressions.{Add, EvalMode, Expression, TimeAdd}
import org.apache.spark.sql.catalyst.expressions.aggregate.Sum
import org.apache.spark.sql.execution.exchange.BroadcastExchangeExec
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.DataType

sealed trait NoTimeType extends DataType

trait Shim41 {
  type TimeType = NoTimeType
  type TimestampAddInterval = TimeAdd

  val maxBroadcastBytes: SQLConf => Long = _ => BroadcastExchangeExec.MAX_BROADCAST_TABLE_BYTES

  val checksumsShuffles: SQLConf => Boolean = _ => false

  /** `ColumnarToRow` asserts that its child is columnar, and a shuffle stage's canonical form is not. */
  def convertsShuffleStages: Boolean = false

  def evalMode(sum: Sum): EvalMode.Value = sum.evalMode

  def addAs(sum: Sum, left: Expression, right: Expression): Add = Add(left, right, sum.evalMode)

  /** Before 4.1 Spark makes the default resource profile before it starts plugins, and has no way to replace it. */
  def refreshDefaultProfile(context: SparkContext): Unit = {
    ResourceProfile.clearDefaultProfile()
    val manager = classOf[SparkContext].getDeclaredField("_resourceProfileManager")
    manager.setAccessible(true)
    manager.set(context, new ResourceProfileManager(context.conf, context.listenerBus))
  }

  def zipUnion[T](rdds: Seq[RDD[T]], partitions: Int): RDD[T] =
    throw new IllegalStateException(s"a union of ${rdds.length} claims $partitions partitions")
}

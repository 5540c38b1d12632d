package org.apache.spark.sql.bellows

import org.apache.spark.rdd.RDD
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

  def zipUnion[T](rdds: Seq[RDD[T]], partitions: Int): RDD[T] =
    throw new IllegalStateException(s"a union of ${rdds.length} claims $partitions partitions")
}

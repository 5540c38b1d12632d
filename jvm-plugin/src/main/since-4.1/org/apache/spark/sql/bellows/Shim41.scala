package org.apache.spark.sql.bellows

import scala.reflect.ClassTag

import org.apache.spark.SparkContext
import org.apache.spark.rdd.{RDD, SQLPartitioningAwareUnionRDD}
import org.apache.spark.sql.catalyst.expressions.{Add, EvalMode, Expression}
import org.apache.spark.sql.catalyst.expressions.aggregate.Sum
import org.apache.spark.sql.internal.SQLConf

trait Shim41 {
  type TimeType = org.apache.spark.sql.types.TimeType
  type TimestampAddInterval = org.apache.spark.sql.catalyst.expressions.TimestampAddInterval

  def maxBroadcastBytes(conf: SQLConf): Long = conf.maxBroadcastTableSizeInBytes

  def checksumsShuffles(conf: SQLConf): Boolean =
    conf.shuffleOrderIndependentChecksumEnabled || conf.shuffleChecksumMismatchFullRetryEnabled

  def convertsShuffleStages: Boolean = true

  def evalMode(sum: Sum): EvalMode.Value = sum.evalContext.evalMode

  def addAs(sum: Sum, left: Expression, right: Expression): Add = Add(left, right, sum.evalContext)

  /** Spark makes the default resource profile after it has started plugins. */
  val refreshDefaultProfile: SparkContext => Unit = _ => ()

  /** Partition `i` of the result is partition `i` of each RDD in turn. */
  def zipUnion[T: ClassTag](rdds: Seq[RDD[T]], partitions: Int): RDD[T] =
    new SQLPartitioningAwareUnionRDD(rdds.head.context, rdds, partitions)
}

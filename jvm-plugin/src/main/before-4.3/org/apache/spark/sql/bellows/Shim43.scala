package org.apache.spark.sql.bellows

import org.apache.spark.SparkEnv
import org.apache.spark.shuffle.ShuffleManager
import org.apache.spark.sql.catalyst.expressions.{Ceil, Floor}
import org.apache.spark.sql.catalyst.plans.physical.{Partitioning, UnknownPartitioning}

/** The behaviour that changed in Spark 4.3, for earlier versions. `since-4.3` describes it. */
trait Shim43 {
  val ceilFailsOnError: Ceil => Boolean = _ => false
  val floorFailsOnError: Floor => Boolean = _ => false

  def checksMinIntIndex: Boolean = false

  def skipsEmptyMoments: Boolean = false

  def isConcatenated(union: Partitioning): Boolean = union.isInstanceOf[UnknownPartitioning]

  private[bellows] def shuffleManager: ShuffleManager = SparkEnv.get.shuffleManager
}

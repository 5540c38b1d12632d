package org.apache.spark.sql.bellows

import org.apache.spark.SparkEnv
import org.apache.spark.shuffle.ShuffleManager
import org.apache.spark.sql.catalyst.expressions.{Ceil, Floor}
import org.apache.spark.sql.catalyst.plans.physical.{
  KeyedPartitioning,
  Partitioning,
  UnknownPartitioning
}

/** The behaviour that changed in Spark 4.3, for that version and later ones. */
trait Shim43 {

  /** Whether `ceil` and `floor` run in ANSI mode, in which they throw on overflow. */
  val ceilFailsOnError: Ceil => Boolean = _.failOnError
  val floorFailsOnError: Floor => Boolean = _.failOnError

  /** Whether the bounds check of `element_at` catches the index `Int.MinValue`. */
  def checksMinIntIndex: Boolean = true

  /**
   * Whether merging two buffers of statistical moments, as for a variance, takes one side's values
   * unchanged when the other side has no rows.
   */
  def skipsEmptyMoments: Boolean = true

  /**
   * Whether a union with this output partitioning simply concatenates its children's partitions.
   */
  def isConcatenated(union: Partitioning): Boolean =
    union.isInstanceOf[UnknownPartitioning] || union.isInstanceOf[KeyedPartitioning]

  /** The manager of the shuffles that write files, which all of Bellows's are. */
  private[bellows] def shuffleManager: ShuffleManager = SparkEnv.get.blockingShuffleManager
}

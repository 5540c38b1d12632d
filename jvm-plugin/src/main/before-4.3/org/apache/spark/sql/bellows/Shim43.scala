package org.apache.spark.sql.bellows

import org.apache.spark.sql.catalyst.expressions.{Ceil, Floor}
import org.apache.spark.sql.catalyst.plans.physical.{Partitioning, UnknownPartitioning}

trait Shim43 {
  val ceilRaises: Ceil => Boolean = _ => false
  val floorRaises: Floor => Boolean = _ => false

  /** Whether the bounds check of `element_at` holds for the least integer. */
  def checksLeastIndex: Boolean = false

  /** Whether merging moments takes one side's as they are if the other has no rows. */
  def skipsEmptyMoments: Boolean = false

  /** Whether a union that has this partitioning puts its children's partitions end to end. */
  def isConcatenated(union: Partitioning): Boolean = union.isInstanceOf[UnknownPartitioning]
}

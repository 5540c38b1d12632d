package org.apache.spark.sql.bellows

import org.apache.spark.sql.catalyst.expressions.{Ceil, Floor}

trait Shim43 {
  val ceilRaises: Ceil => Boolean = _ => false
  val floorRaises: Floor => Boolean = _ => false

  /** Whether the bounds check of `element_at` holds for the least integer. */
  def checksLeastIndex: Boolean = false
}

package org.apache.spark.sql.bellows

import org.apache.spark.sql.catalyst.expressions.{Ceil, Floor}

trait Shim43 {
  val ceilRaises: Ceil => Boolean = _.failOnError
  val floorRaises: Floor => Boolean = _.failOnError

  def checksLeastIndex: Boolean = true
}

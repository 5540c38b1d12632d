package org.apache.spark.sql.bellows

import org.apache.spark.sql.catalyst.expressions.{Ceil, Floor}
import org.apache.spark.sql.catalyst.plans.physical.{
  KeyedPartitioning,
  Partitioning,
  UnknownPartitioning
}

trait Shim43 {
  val ceilRaises: Ceil => Boolean = _.failOnError
  val floorRaises: Floor => Boolean = _.failOnError

  def checksLeastIndex: Boolean = true
  def skipsEmptyMoments: Boolean = true

  def isConcatenated(union: Partitioning): Boolean =
    union.isInstanceOf[UnknownPartitioning] || union.isInstanceOf[KeyedPartitioning]
}

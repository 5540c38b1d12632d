package org.apache.spark.sql.bellows

import com.sun.management.OperatingSystemMXBean
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.exchange.BroadcastExchangeLike
import org.apache.spark.sql.types.DataType

sealed trait NoVariantType extends DataType

sealed trait NoVariant {
  def getValue: Array[Byte]
  def getMetadata: Array[Byte]
}

trait Shim40 {
  type HttpRequest = javax.servlet.http.HttpServletRequest
  type VariantType = NoVariantType
  type VariantVal = NoVariant

  def isEmptyRelation(node: SparkPlan): Boolean = false

  def isBinaryStable(dataType: DataType): Boolean = true

  def mapsCaseWithIcu: Boolean = false

  def cancel(broadcast: BroadcastExchangeLike, reason: String): Unit =
    broadcast.session.sparkContext.cancelJobsWithTag(broadcast.jobTag)

  def totalMemory(system: OperatingSystemMXBean): Long = system.getTotalPhysicalMemorySize
}

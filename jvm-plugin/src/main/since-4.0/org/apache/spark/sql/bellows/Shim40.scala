package org.apache.spark.sql.bellows

import com.sun.management.OperatingSystemMXBean
import org.apache.spark.sql.catalyst.util.UnsafeRowUtils
import org.apache.spark.sql.execution.{EmptyRelationExec, SparkPlan}
import org.apache.spark.sql.execution.exchange.BroadcastExchangeLike
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.DataType

trait Shim40 {
  type HttpRequest = jakarta.servlet.http.HttpServletRequest
  type VariantType = org.apache.spark.sql.types.VariantType
  type VariantVal = org.apache.spark.unsafe.types.VariantVal

  def isEmptyRelation(node: SparkPlan): Boolean = node.isInstanceOf[EmptyRelationExec]

  /** Whether equal values have equal bytes, which they need not under a collation. */
  def isBinaryStable(dataType: DataType): Boolean = UnsafeRowUtils.isBinaryStable(dataType)

  def mapsCaseWithIcu: Boolean = SQLConf.get.getConf(SQLConf.ICU_CASE_MAPPINGS_ENABLED)

  def cancel(broadcast: BroadcastExchangeLike, reason: String): Unit =
    broadcast.cancelBroadcastJob(Some(reason))

  def totalMemory(system: OperatingSystemMXBean): Long = system.getTotalMemorySize
}

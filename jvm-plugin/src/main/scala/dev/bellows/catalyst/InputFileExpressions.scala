package dev.bellows.catalyst

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.QueryPlan

/**
 * Finds `input_file_name()`, `input_file_block_start()` and `input_file_block_length()`, whose
 * values depend on the file that the task is currently reading.
 */
private[bellows] object InputFileExpressions {
  def areUsedIn[Plan <: QueryPlan[Plan]](plan: Plan): Boolean =
    plan.exists(areUsedBy(_))

  /** Whether the node itself uses them, whatever its children do. */
  def areUsedBy(node: QueryPlan[_]): Boolean =
    node.expressions.exists(_.exists(isCall))

  def isCall(expression: Expression): Boolean = expression match {
    case _: InputFileName | _: InputFileBlockStart | _: InputFileBlockLength => true
    case _ => false
  }
}

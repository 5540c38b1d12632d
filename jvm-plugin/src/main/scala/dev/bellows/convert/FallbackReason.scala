package dev.bellows.convert

import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.SparkPlan

/**
 * Records why an operator falls back to Spark. The reason is a tag on Spark's own node, because
 * that node is all that reaches `explain` and the UI once AQE has finished with the plan.
 */
private[bellows] object FallbackReason {
  private val Tag = TreeNodeTag[String]("bellows.fallback")

  def get(node: SparkPlan): Option[String] = node.getTagValue(Tag)

  def set(node: SparkPlan, reason: String): Unit = node.setTagValue(Tag, reason)
}

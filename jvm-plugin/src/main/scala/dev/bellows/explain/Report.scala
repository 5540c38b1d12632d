package dev.bellows.explain

import com.fasterxml.jackson.databind.ObjectMapper
import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.adaptive.{
  AdaptiveSparkPlanExec,
  AQEShuffleReadExec,
  QueryStageExec
}
import org.apache.spark.sql.execution.exchange.ReusedExchangeExec

import dev.bellows.cache.CacheSerializer
import dev.bellows.exec.{BellowsExec, BellowsWriteFilesExec, Passage}
import dev.bellows.planner.Conversion
import dev.bellows.skew.Reread

/** Lists the operators of an executed plan. */
private[bellows] object Report {

  /** Whether a node does no work of its own on rows, and so is neither native nor a fallback. */
  def isNeutral(node: SparkPlan): Boolean = node match {
    case _: AdaptiveSparkPlanExec | _: QueryStageExec | _: AQEShuffleReadExec | _: Reread => true
    case _: WholeStageCodegenExec | _: InputAdapter => true
    case _: ColumnarToRowTransition | _: RowToColumnarTransition => true
    case _: ReusedExchangeExec | _: BaseSubqueryExec | _: CommandResultExec | _: Passage => true
    case _ => Shim.isEmptyRelation(node)
  }

  def isNative(node: SparkPlan): Boolean =
    node.isInstanceOf[BellowsExec] || node.isInstanceOf[BellowsWriteFilesExec] || CacheSerializer
      .isScan(node)

  /** Parents first, with what AQE and subqueries hold. */
  private def nodes(node: SparkPlan): Seq[SparkPlan] = {
    val inner = node match {
      case adaptive: AdaptiveSparkPlanExec => Seq(adaptive.executedPlan)
      case stage: QueryStageExec => Seq(stage.plan)
      case command: CommandResultExec => Seq(command.commandPhysicalPlan)
      case _ => node.children ++ node.subqueries
    }
    node +: inner.flatMap(nodes)
  }

  def apply(plan: SparkPlan): String = {
    val report = new ObjectMapper().createObjectNode()
    val operators = report.putArray("operators")
    for (node <- nodes(plan)) {
      val (native, neutral) = (isNative(node), isNeutral(node))
      val entry = operators
        .addObject()
        .put("name", node.nodeName.trim)
        .put("native", native)
        .put("neutral", neutral)
      val metrics = entry
        .put("reason", Conversion.reason(node).filterNot(_ => native || neutral).orNull)
        .putObject("metrics")
      node.metrics.foreach { case (key, metric) => metrics.put(key, metric.value) }
    }
    report.toString
  }
}

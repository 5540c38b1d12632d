package dev.bellows.explain

import com.fasterxml.jackson.databind.ObjectMapper
import org.apache.spark.sql.bellows.{FallbackTab, QueryAccess, Shim}
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.adaptive.{
  AdaptiveSparkPlanExec,
  AQEShuffleReadExec,
  QueryStageExec
}
import org.apache.spark.sql.execution.command.{DataWritingCommandExec, ExecutedCommandExec}
import org.apache.spark.sql.execution.datasources.v2.{LeafV2CommandExec, V2TableWriteExec}
import org.apache.spark.sql.execution.exchange.ReusedExchangeExec

import dev.bellows.cache.CacheSerializer
import dev.bellows.convert.{FallbackReason, TableWrites}
import dev.bellows.execution.{
  BellowsExec,
  BellowsWriteFilesExec,
  PartitionMappingExec,
  PythonTransition,
  TableWriteExec
}

/** Lists the operators of an executed plan and where each ran, for `Bellows.report` and the UI. */
private[bellows] object Report {

  /**
   * Whether a node is a wrapper, transition or command, and so is neither native nor a fallback.
   */
  def isNeutral(node: SparkPlan): Boolean = node match {
    case _: AdaptiveSparkPlanExec | _: QueryStageExec | _: AQEShuffleReadExec |
        _: PartitionMappingExec =>
      true
    case _: WholeStageCodegenExec | _: InputAdapter => true
    case _: ColumnarToRowTransition | _: RowToColumnarTransition => true
    case _: ReusedExchangeExec | _: BaseSubqueryExec | _: CommandResultExec | _: PythonTransition =>
      true
    case _: DataWritingCommandExec | _: ExecutedCommandExec | _: LeafV2CommandExec => true
    case write: V2TableWriteExec => write.query.isInstanceOf[TableWriteExec]
    case _ => Shim.isEmptyRelation(node)
  }

  def isNative(node: SparkPlan): Boolean =
    node match {
      case _: BellowsExec | _: BellowsWriteFilesExec | _: TableWriteExec => true
      case _ => CacheSerializer.isScan(node)
    }

  /** Every node, parents first, including those inside AQE's stages and inside subqueries. */
  private def nodes(node: SparkPlan): Seq[SparkPlan] = {
    val inner = node match {
      case adaptive: AdaptiveSparkPlanExec => Seq(adaptive.executedPlan)
      case stage: QueryStageExec => Seq(stage.plan)
      case _ => node.children ++ node.subqueries
    }
    node.getTagValue(TableWrites.Writer).toSeq ++ (node +: inner.flatMap(nodes))
  }

  /** One line for each operator that falls back, with its name and the reason. */
  def fallbacks(nodes: Seq[SparkPlan]): Seq[String] =
    for (node <- nodes if !isNative(node) && !isNeutral(node))
      yield s"${node.nodeName.trim}: ${FallbackReason.get(node).getOrElse("Bellows is off")}"

  def summary(plan: SparkPlan): FallbackTab.Summary = {
    val all = nodes(plan).filterNot(isNeutral)
    val lines = fallbacks(all).map(QueryAccess.redact(plan.conf.stringRedactionPattern, _))
    FallbackTab.Summary(all.count(isNative), lines)
  }

  /** The report as JSON. */
  def apply(plans: SparkPlan*): String = {
    val report = new ObjectMapper().createObjectNode()
    val operators = report.putArray("operators")
    for (node <- plans.flatMap(nodes)) {
      val (native, neutral) = (isNative(node), isNeutral(node))
      val entry = operators
        .addObject()
        .put("name", node.nodeName.trim)
        .put("native", native)
        .put("neutral", neutral)
      val metrics = entry
        .put("reason", FallbackReason.get(node).filterNot(_ => native || neutral).orNull)
        .putObject("metrics")
      node.metrics.foreach { case (key, metric) => metrics.put(key, metric.value) }
    }
    report.toString
  }
}

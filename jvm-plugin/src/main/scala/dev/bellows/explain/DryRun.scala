package dev.bellows.explain

import org.apache.spark.sql.bellows.QueryAccess
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.{DataSourceScanExec, SparkPlan}
import org.apache.spark.sql.execution.adaptive.QueryStageExec
import org.slf4j.LoggerFactory

import dev.bellows.conf.Settings
import dev.bellows.convert.ConvertToNative

/** Logs what of each query would run natively, and changes nothing. AQE shows it a query many times. */
private[bellows] object DryRun extends Rule[SparkPlan] {
  private val Seen = TreeNodeTag[Unit]("bellows.seen")

  override def apply(plan: SparkPlan): SparkPlan = {
    if (Settings.DryRun.isOn(conf) && isNew(plan)) {
      plan.collectLeaves().foreach(_.setTagValue(Seen, ()))
      val native = ConvertToNative.whole(plan)
      val nodes = native.collect { case node if !Report.isNeutral(node) => node }
      val text =
        s"Dry run: ${nodes.count(Report.isNative)} of ${nodes.length} operators would be native.\n" +
          s"${native.treeString}${Preview.fallbacks(nodes)}"
      LoggerFactory
        .getLogger("dev.bellows.DryRun")
        .warn(QueryAccess.redact(conf.stringRedactionPattern, text))
    }
    plan
  }

  /** A lone leaf is a command, or AQE's own node. */
  private def isNew(plan: SparkPlan) =
    (plan.children.nonEmpty || plan.isInstanceOf[DataSourceScanExec]) &&
      !plan.exists(node => node.isInstanceOf[QueryStageExec] || node.getTagValue(Seen).isDefined)
}

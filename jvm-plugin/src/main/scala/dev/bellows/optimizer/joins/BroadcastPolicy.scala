package dev.bellows.optimizer.joins

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.bellows.{QueryAccess, Shim}
import org.apache.spark.sql.catalyst.optimizer.JoinSelectionHelper
import org.apache.spark.sql.catalyst.plans.logical.{Join, LogicalPlan}
import org.apache.spark.sql.catalyst.trees.TreePattern.JOIN
import org.apache.spark.sql.execution.adaptive.{BroadcastQueryStageExec, LogicalQueryStage}
import org.apache.spark.sql.execution.datasources.LogicalRelation
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.analysis.Observed
import dev.bellows.catalyst.InputFileExpressions
import dev.bellows.conf.Settings
import dev.bellows.memory.ExecutorSize
import dev.bellows.optimizer.stats.MaterializedStage

/** When a join's small side is worth broadcasting, though it is over Spark's threshold. */
private[joins] final class BroadcastPolicy(conf: SQLConf) {
  import BroadcastPolicy._

  private def context = SparkSession.active.sparkContext

  /** What Spark broadcasts by itself. */
  val ofSpark: Double = conf.autoBroadcastJoinThreshold.max(0L).toDouble

  /**
   * The most that a table may take in memory. A threshold that the user has set stands, and no setting
   * of ours lifts the limits at which Spark would fail the broadcast.
   */
  lazy val limit: Double = {
    val settings = QueryAccess.liveConf(context)
    val results = Some(settings.getSizeAsBytes("spark.driver.maxResultSize", "1g")).filter(_ > 0)
    val thresholds =
      Seq(SQLConf.AUTO_BROADCASTJOIN_THRESHOLD, SQLConf.ADAPTIVE_AUTO_BROADCASTJOIN_THRESHOLD)
    val wanted = Settings.MaxBroadcastSize.bytes(conf).getOrElse {
      if (thresholds.exists(each => conf.contains(each.key))) 0L
      else
        MaxBytes.min(Runtime.getRuntime.maxMemory / 16).min(ExecutorSize.budget(settings) / 8)
    }
    (Seq(wanted, Shim.maxBroadcastBytes(conf)) ++ results.map(_ / 4)).min.toDouble
  }

  /** Whether a plan reads anything that is too large for Spark to broadcast. */
  def mayShuffle(plan: LogicalPlan): Boolean = plan.exists {
    // Spark's guess at an unfinished stage multiplies the sides of its joins.
    case stage: LogicalQueryStage if MaterializedStage.unapply(stage).isEmpty =>
      mayShuffle(stage.logicalPlan)
    // Another source may have no size until its scan has been planned.
    case leaf @ (_: LogicalRelation | _: LogicalQueryStage) =>
      leaf.stats.sizeInBytes.toDouble > ofSpark
    case _ => false
  }

  /** Applies a rule from the bottom up, wherever a broadcast may spare a join its shuffle. */
  def transformJoins(plan: LogicalPlan)(
      rule: PartialFunction[LogicalPlan, LogicalPlan]): LogicalPlan =
    if (!plan.containsPattern(JOIN) || !mayShuffle(plan) || limit <= 0 || !runsNatively(plan)) plan
    else
      Observed.transformUp(plan, own => own.containsPattern(JOIN) && mayShuffle(own))(
        _.allowsJoinChanges)(rule)

  /**
   * Whether a broadcast in the plan would be native. Spark's own can time out, and measures its size
   * in whole pages of memory.
   */
  private def runsNatively(plan: LogicalPlan): Boolean =
    !plan.isStreaming && !Settings.ExcludedOperators.names(conf).contains("BroadcastExchange") &&
      (plan.deterministic || !InputFileExpressions.areUsedIn(plan))

  /** Whether neither side is to be broadcast already. */
  def isShuffled(join: Join): Boolean =
    !join.children.exists {
      case LogicalQueryStage(_, _: BroadcastQueryStageExec) => true
      case _ => false
    } && !canPlanAsBroadcastHashJoin(join, conf)

  /** One core of each executor builds the table, in the time that all would shuffle the large side. */
  def repays(rows: Double, bytes: Double, largeBytes: Double): Boolean =
    fits(rows, bytes) && bytes * (1 + context.defaultParallelism) <= largeBytes

  def fits(rows: Double, bytes: Double): Boolean = bytes + rows * IndexBytes <= limit
}

private object BroadcastPolicy extends JoinSelectionHelper {
  private val MaxBytes = 256L << 20

  /** What a join reserves for each row besides the row. */
  private val IndexBytes = 64
}

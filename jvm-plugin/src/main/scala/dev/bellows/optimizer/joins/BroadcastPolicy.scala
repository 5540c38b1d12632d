package dev.bellows.optimizer.joins

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.bellows.{QueryAccess, Shim}
import org.apache.spark.sql.catalyst.optimizer.JoinSelectionHelper
import org.apache.spark.sql.catalyst.plans.logical.{Join, LeafNode, LogicalPlan}
import org.apache.spark.sql.catalyst.trees.TreePattern.JOIN
import org.apache.spark.sql.execution.adaptive.{BroadcastQueryStageExec, LogicalQueryStage}
import org.apache.spark.sql.execution.datasources.LogicalRelation
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.analysis.Observed
import dev.bellows.catalyst.InputFileExpressions
import dev.bellows.conf.Settings
import dev.bellows.memory.ExecutorSize
import dev.bellows.optimizer.stats.{ExpectedCores, MaterializedStage, UnplannedTable}
import dev.bellows.scan.ScanProvider

/** Decides when a join's small side is worth broadcasting although it is over Spark's threshold. */
private[joins] final class BroadcastPolicy(conf: SQLConf) {
  import BroadcastPolicy._

  private def context = SparkSession.active.sparkContext

  private lazy val cores = ExpectedCores(conf)

  /** The size in bytes up to which Spark broadcasts a side by itself. */
  val sparkThreshold: Double = conf.autoBroadcastJoinThreshold.max(0L).toDouble

  /**
   * The most memory that the hash table of an added broadcast may take. By default this is 0 if the
   * user has set one of Spark's broadcast thresholds, so that the user's choice holds. No Bellows
   * setting can raise it past the limits at which Spark would fail the broadcast.
   */
  lazy val maxTableBytes: Double = {
    val settings = QueryAccess.liveConf(context)
    val maxResultSize =
      Some(settings.getSizeAsBytes("spark.driver.maxResultSize", "1g")).filter(_ > 0)
    val thresholds =
      Seq(SQLConf.AUTO_BROADCASTJOIN_THRESHOLD, SQLConf.ADAPTIVE_AUTO_BROADCASTJOIN_THRESHOLD)
    val configured = Settings.MaxBroadcastSize.bytes(conf).getOrElse {
      if (thresholds.exists(threshold => conf.contains(threshold.key))) 0L
      else
        DefaultMaxBytes
          .min(Runtime.getRuntime.maxMemory / 16)
          .min(ExecutorSize.budget(settings) / 8)
    }
    (Seq(configured, Shim.maxBroadcastBytes(conf)) ++ maxResultSize.map(_ / 4)).min.toDouble
  }

  /** Whether a plan reads anything that is too large for Spark to broadcast. */
  def hasLargeInput(plan: LogicalPlan): Boolean = plan.exists {
    // Spark's estimate of an unfinished stage multiplies the sizes of its joins' sides, so the
    // stage's inputs are checked instead.
    case stage: LogicalQueryStage if MaterializedStage.unapply(stage).isEmpty =>
      hasLargeInput(stage.logicalPlan)
    // A leaf of an unknown kind is not asked for a size, as it may have none until its scan is
    // planned.
    case leaf @ (_: LogicalRelation | _: LogicalQueryStage) =>
      leaf.stats.sizeInBytes.toDouble > sparkThreshold
    case leaf: LeafNode =>
      ScanProvider.statistics(leaf).exists(_.plannerBytes.toDouble > sparkThreshold)
    case _ => false
  }

  /** Applies `rule` from the leaves up, wherever a broadcast may let a join avoid its shuffle. */
  def transformJoins(plan: LogicalPlan)(
      rule: PartialFunction[LogicalPlan, LogicalPlan]): LogicalPlan =
    if (!plan.containsPattern(JOIN) || !hasLargeInput(plan) || maxTableBytes <= 0 || !runsNatively(
        plan)) plan
    else
      Observed.transformUp(plan, node => node.containsPattern(JOIN) && hasLargeInput(node))(
        _.allowsJoinChanges)(rule)

  /**
   * Whether a broadcast in the plan would be native. The rules add only native broadcasts, because
   * Spark's broadcast can time out, and measures its size in whole pages of memory.
   */
  private def runsNatively(plan: LogicalPlan): Boolean =
    !plan.isStreaming && !Settings.ExcludedOperators.names(conf).contains("BroadcastExchange") &&
      (plan.deterministic || !InputFileExpressions.areUsedIn(plan))

  /** Whether Spark would shuffle the join: neither side is broadcast or is planned to be. */
  def isShuffled(join: Join): Boolean =
    !join.children.exists {
      case LogicalQueryStage(_, _: BroadcastQueryStageExec) => true
      case _ => false
    } && !canPlanAsBroadcastHashJoin(UnplannedTable.hide(join).asInstanceOf[Join], conf)

  /**
   * Whether broadcasting a side of `rows` and `bytes` beats shuffling a side of `largeBytes`. One
   * core of each executor builds the whole hash table, whereas all the cores share a shuffle.
   */
  def isWorthBroadcasting(rows: Double, bytes: Double, largeBytes: Double): Boolean =
    fits(rows, bytes) && bytes * (1.0 + cores) <= largeBytes

  /** Whether the hash table for a side of this size is within [[maxTableBytes]]. */
  def fits(rows: Double, bytes: Double): Boolean = bytes + rows * IndexBytesPerRow <= maxTableBytes
}

private object BroadcastPolicy extends JoinSelectionHelper {

  /** The default limit, where the driver and the executors have enough memory for it. */
  private val DefaultMaxBytes = 256L << 20

  /** The memory that a hash table reserves for each row, in addition to the row itself. */
  private val IndexBytesPerRow = 64
}

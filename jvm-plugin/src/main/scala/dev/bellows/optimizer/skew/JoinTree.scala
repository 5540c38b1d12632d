package dev.bellows.optimizer.skew

import org.apache.spark.sql.catalyst.plans._
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.adaptive.{AQEShuffleReadExec, ShuffleQueryStageExec}
import org.apache.spark.sql.execution.exchange.ENSURE_REQUIREMENTS
import org.apache.spark.sql.execution.joins._

import dev.bellows.analysis.Repeatable
import dev.bellows.catalyst.StreamedSide
import dev.bellows.execution.RepeatExec

/**
 * The joins of one stage that share their partitions.
 *
 * An input may be cut if the result is the union of the results for its pieces. So each operator
 * above it must treat its rows one at a time, and no join may yield the other side's unmatched
 * rows. Everything else is computed again for each piece, and must be [[Repeatable]].
 *
 * @param ranges
 *   the shuffle partitions that each task would read
 */
private[skew] final class JoinTree private (
    top: ShuffledJoin,
    val partitions: Int,
    val ranges: Seq[Range]) {
  import JoinTree._

  /** The shuffles that may be cut. */
  val cuttable: Seq[ShuffleQueryStageExec] = cuttableIn(top)

  def rewritten(tasks: SplitStageTasks): SparkPlan = {
    def isCut(node: SparkPlan) = node.exists {
      case stage: ShuffleQueryStageExec => tasks.cuts(stage)
      case _ => false
    }
    def rewrite(node: SparkPlan): SparkPlan = node match {
      case Read(stage) => AQEShuffleReadExec(stage, tasks.specs(stage))
      case join: ShuffledJoin if isCut(join) => asSkewJoin(join.mapChildren(rewrite))
      case RowByRow(rows) => node.mapChildren(child => if (child eq rows) rewrite(child) else child)
      case whole => RepeatExec(Repeatable.pinned(inNewRanges(whole)), tasks.map(_.range))
    }
    def inNewRanges(node: SparkPlan): SparkPlan = node match {
      case AQEShuffleReadExec(stage: ShuffleQueryStageExec, _) =>
        AQEShuffleReadExec(stage, tasks.wholeSpecs(stage))
      case _ => node.mapChildren(inNewRanges)
    }
    rewrite(top)
  }
}

private[skew] object JoinTree {

  /** None if one of its shuffles is read in any other way than by ranges of partitions. */
  def of(top: ShuffledJoin): Option[JoinTree] = {
    val reads = top.collect { case read: AQEShuffleReadExec => read }
    val counts = top.collect { case stage: ShuffleQueryStageExec =>
      stage.shuffle.numPartitions
    }.distinct
    counts match {
      case Seq(count) if reads.forall(_.isCoalescedRead) =>
        val coalesced = reads.headOption.map(_.partitionSpecs.collect {
          case spec: CoalescedPartitionSpec =>
            spec.startReducerIndex until spec.endReducerIndex
        })
        Some(new JoinTree(top, count, coalesced.getOrElse((0 until count).map(i => i to i))))
      case _ => None
    }
  }

  private def cuttableIn(node: SparkPlan): Seq[ShuffleQueryStageExec] = node match {
    case Read(stage) =>
      Seq(stage).filter(_.mapStats.isDefined && stage.shuffle.shuffleOrigin == ENSURE_REQUIREMENTS)
    case join: ShuffledJoin if !join.isSkewJoin =>
      val (left, right) = join.joinType match {
        case _: InnerLike => (true, true)
        case LeftOuter | LeftSemi | LeftAnti | _: ExistenceJoin => (true, false)
        case RightOuter => (false, true)
        case _ => (false, false)
      }
      (if (left && Repeatable(join.right)) cuttableIn(join.left) else Nil) ++
        (if (right && Repeatable(join.left)) cuttableIn(join.right) else Nil)
    case RowByRow(rows) => cuttableIn(rows)
    case _ => Nil
  }

  private def asSkewJoin(join: SparkPlan): SparkPlan = {
    val marked = join match {
      case merge: SortMergeJoinExec => merge.copy(isSkewJoin = true)
      case hash: ShuffledHashJoinExec => hash.copy(isSkewJoin = true)
      // Another kind goes on asking for its distribution, and the plan is found invalid.
      case other => other
    }
    marked.copyTagsFrom(join)
    marked
  }

  private object Read {
    def unapply(node: SparkPlan): Option[ShuffleQueryStageExec] = node match {
      case stage: ShuffleQueryStageExec => Some(stage)
      case read: AQEShuffleReadExec => unapply(read.child)
      case _ => None
    }
  }

  /** The input of an operator whose rows for two pieces together are its rows for each. */
  private object RowByRow {
    def unapply(node: SparkPlan): Option[SparkPlan] = node match {
      case _: ProjectExec | _: FilterExec | _: GenerateExec => node.children.headOption
      case sort: SortExec if !sort.global => Some(sort.child)
      case join: BroadcastHashJoinExec => Some(StreamedSide(join, join.buildSide))
      case _ => None
    }
  }
}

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
 * The shuffled joins of one stage that share a partitioning, and which of their inputs may be
 * split.
 *
 * An input may be split if the joins' result is the union of the results for its pieces. Each
 * operator above the input must therefore handle rows independently, and no join may output the
 * other side's unmatched rows. Every other input is recomputed for each piece, and so must be
 * [[Repeatable]].
 *
 * @param partitions
 *   the number of partitions in each shuffle
 * @param ranges
 *   the shuffle partitions that each task would read without a split
 */
private[skew] final class JoinTree private (
    top: ShuffledJoin,
    val partitions: Int,
    val ranges: Seq[Range]) {
  import JoinTree._

  /** The shuffles whose skewed partitions may be split. */
  val splittable: Seq[ShuffleQueryStageExec] = splittableIn(top)

  /** Rewrites the joins so that their partitions are those of `tasks`. */
  def rewritten(tasks: SplitStageTasks): SparkPlan = {
    def isSplit(node: SparkPlan) = node.exists {
      case stage: ShuffleQueryStageExec => tasks.splits(stage)
      case _ => false
    }
    def rewrite(node: SparkPlan): SparkPlan = node match {
      case ShuffleRead(stage) => AQEShuffleReadExec(stage, tasks.taskSpecs(stage))
      case join: ShuffledJoin if isSplit(join) => asSkewJoin(join.mapChildren(rewrite))
      case RowByRow(rows) => node.mapChildren(child => if (child eq rows) rewrite(child) else child)
      case repeated =>
        RepeatExec(Repeatable.withStableOrder(inNewRanges(repeated)), tasks.map(_.range))
    }
    def inNewRanges(node: SparkPlan): SparkPlan = node match {
      case AQEShuffleReadExec(stage: ShuffleQueryStageExec, _) =>
        AQEShuffleReadExec(stage, tasks.rangeSpecs(stage))
      case _ => node.mapChildren(inNewRanges)
    }
    rewrite(top)
  }
}

private[skew] object JoinTree {

  /**
   * Returns `None` unless all the shuffles below `top` have the same number of partitions, and are
   * read by ranges of whole partitions.
   */
  def from(top: ShuffledJoin): Option[JoinTree] = {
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

  private def splittableIn(node: SparkPlan): Seq[ShuffleQueryStageExec] = node match {
    case ShuffleRead(stage) =>
      Seq(stage).filter(_.mapStats.isDefined && stage.shuffle.shuffleOrigin == ENSURE_REQUIREMENTS)
    case join: ShuffledJoin if !join.isSkewJoin =>
      val (canSplitLeft, canSplitRight) = join.joinType match {
        case _: InnerLike => (true, true)
        case LeftOuter | LeftSemi | LeftAnti | _: ExistenceJoin => (true, false)
        case RightOuter => (false, true)
        case _ => (false, false)
      }
      (if (canSplitLeft && Repeatable(join.right)) splittableIn(join.left) else Nil) ++
        (if (canSplitRight && Repeatable(join.left)) splittableIn(join.right) else Nil)
    case RowByRow(rows) => splittableIn(rows)
    case _ => Nil
  }

  private def asSkewJoin(join: SparkPlan): SparkPlan = {
    val marked = join match {
      case merge: SortMergeJoinExec => merge.copy(isSkewJoin = true)
      case hash: ShuffledHashJoinExec => hash.copy(isSkewJoin = true)
      // Any other join still requires its distribution, so validation will reject the plan.
      case other => other
    }
    marked.copyTagsFrom(join)
    marked
  }

  /** Matches a shuffle stage, with or without AQE's reader above it. */
  private object ShuffleRead {
    def unapply(node: SparkPlan): Option[ShuffleQueryStageExec] = node match {
      case stage: ShuffleQueryStageExec => Some(stage)
      case read: AQEShuffleReadExec => unapply(read.child)
      case _ => None
    }
  }

  /**
   * Matches an operator that can process the pieces of its input separately and output the same
   * rows overall. Extracts that input.
   */
  private object RowByRow {
    def unapply(node: SparkPlan): Option[SparkPlan] = node match {
      case _: ProjectExec | _: FilterExec | _: GenerateExec => node.children.headOption
      case sort: SortExec if !sort.global => Some(sort.child)
      case join: BroadcastHashJoinExec => Some(StreamedSide(join, join.buildSide))
      case _ => None
    }
  }
}

package dev.bellows.optimizer.skew

import scala.annotation.tailrec

import org.apache.spark.sql.execution.{
  CoalescedPartitionSpec,
  PartialReducerPartitionSpec,
  ShufflePartitionSpec
}
import org.apache.spark.sql.execution.adaptive.ShuffleQueryStageExec
import org.apache.spark.sql.internal.SQLConf

/**
 * What each task of a split stage reads.
 *
 * @param ranges
 *   ranges of shuffle partitions, in which each hot one is alone
 * @param repaysShuffle
 *   whether cutting gains more than shuffling the joins' rows again would cost
 */
private[skew] final class SplitStageTasks private (
    ranges: Seq[Range],
    tasks: Seq[SplitStageTasks.Task],
    val repaysShuffle: Boolean) {
  def map[T](f: SplitStageTasks.Task => T): Seq[T] = tasks.map(f)

  def cuts(stage: ShuffleQueryStageExec): Boolean = tasks.exists(_.pieces.contains(stage.id))

  /** One for each range. */
  def wholeSpecs(stage: ShuffleQueryStageExec): Seq[ShufflePartitionSpec] = ranges.map { range =>
    val bytes = stage.mapStats.fold(0L)(statistics => range.map(statistics.bytesByPartitionId).sum)
    CoalescedPartitionSpec(range.head, range.last + 1, bytes)
  }.toVector

  /** One for each task. */
  def specs(stage: ShuffleQueryStageExec): Seq[ShufflePartitionSpec] = {
    val whole = wholeSpecs(stage)
    tasks.map { task =>
      task.pieces.get(stage.id).fold(whole(task.range)) { piece =>
        PartialReducerPartitionSpec(ranges(task.range).head, piece.start, piece.end, piece.bytes)
      }
    }
  }
}

private[skew] object SplitStageTasks {

  /** The range that it reads, and by stage, the piece that it reads instead of the whole. */
  final case class Task(range: Int, pieces: Map[Int, PartitionSlice])

  /** None if nothing is to be cut. */
  def of(tree: JoinTree, conf: SQLConf): Option[SplitStageTasks] = {
    val loads = tree.cuttable.map(new PartitionWeights(_, conf))
    val cuts =
      for (load <- loads; (partition, cut) <- load.cuts) yield (partition, load.stage.id -> cut)
    val hot = cuts.groupBy(_._1).map { case (partition, own) =>
      partition -> capped(own.map(_._2).toMap, tree.partitions)
    }
    Some(hot).filter(_.nonEmpty).map { _ =>
      val ranges = tree.ranges.flatMap(apart(_, hot.contains)).toVector
      val tasks = ranges.zipWithIndex.flatMap { case (range, index) =>
        combinations(hot.getOrElse(range.head, Map.empty[Int, Seq[PartitionSlice]]))
          .map(Task(index, _))
      }
      new SplitStageTasks(
        ranges,
        tasks,
        repaysShuffle(loads, hot.values.flatMap(_.values), tree.partitions))
    }
  }

  /**
   * Writing and reading the rows again is taken to cost twice what joining them does. That work
   * spreads over all the partitions, which is the parallelism that the user planned for.
   */
  private def repaysShuffle(
      loads: Seq[PartitionWeights],
      cuts: Iterable[Seq[PartitionSlice]],
      partitions: Int): Boolean = {
    val gain = cuts.map(pieces => pieces.map(_.weight).sum - pieces.map(_.weight).max).max
    gain > 2 * loads.map(_.weights.sum).sum / partitions
  }

  private def apart(range: Range, isHot: Int => Boolean): Seq[Range] = {
    val edges = (Seq(range.head, range.last + 1) ++ range
      .filter(isHot)
      .flatMap(hot => Seq(hot, hot + 1))).distinct.sorted
    edges.zip(edges.tail).map { case (start, end) => start until end }
  }

  /**
   * Every piece is read again for each piece of the other inputs. So there are no more combinations
   * than the parallelism that the user planned for, or than one input alone has pieces. Within that,
   * the heaviest pieces are halved first.
   */
  private def capped(
      inputs: Map[Int, SkewedPartition],
      partitions: Int): Map[Int, Seq[PartitionSlice]] = {
    val most = inputs.values.map(_.pieces.length).max.max(partitions)
    @tailrec def halved(counts: Map[Int, Int]): Map[Int, Int] = {
      val heaviestFirst = counts.toSeq.sortBy { case (stage, count) =>
        -inputs(stage).weight / count
      }
      val finer = heaviestFirst.map { case (stage, count) =>
        counts.updated(stage, (2 * count).min(inputs(stage).pieces.length))
      }
      finer.find(next => next != counts && next.values.map(_.toLong).product <= most) match {
        case Some(next) => halved(next)
        case None => counts
      }
    }
    halved(inputs.map(_._1 -> 1)).map { case (stage, count) => stage -> inputs(stage).into(count) }
  }

  private def combinations(inputs: Map[Int, Seq[PartitionSlice]]): Seq[Map[Int, PartitionSlice]] =
    inputs.foldLeft(Seq(Map.empty[Int, PartitionSlice])) { case (chosen, (stage, pieces)) =>
      for (others <- chosen; piece <- pieces) yield others.updated(stage, piece)
    }
}

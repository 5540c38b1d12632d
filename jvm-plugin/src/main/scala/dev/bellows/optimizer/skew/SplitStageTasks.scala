package dev.bellows.optimizer.skew

import scala.annotation.tailrec

import org.apache.spark.sql.execution.{
  CoalescedPartitionSpec,
  PartialReducerPartitionSpec,
  ShufflePartitionSpec
}
import org.apache.spark.sql.execution.adaptive.ShuffleQueryStageExec
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.optimizer.stats.ExpectedCores

/**
 * Says which shuffle data each task reads, in a stage whose skewed partitions are split.
 *
 * @param ranges
 *   ranges of shuffle partitions. Each skewed partition has a range to itself.
 * @param isWorthReshuffling
 *   whether the split gains more than it would cost to shuffle the joins' output again
 */
private[skew] final class SplitStageTasks private (
    ranges: Seq[Range],
    tasks: Seq[SplitStageTasks.Task],
    val isWorthReshuffling: Boolean) {
  def map[T](f: SplitStageTasks.Task => T): Seq[T] = tasks.map(f)

  def splits(stage: ShuffleQueryStageExec): Boolean = tasks.exists(_.pieces.contains(stage.id))

  /** One partition spec for each range, for an input that is not split. */
  def rangeSpecs(stage: ShuffleQueryStageExec): Seq[ShufflePartitionSpec] = ranges.map { range =>
    val bytes = stage.mapStats.fold(0L)(statistics => range.map(statistics.bytesByPartitionId).sum)
    CoalescedPartitionSpec(range.head, range.last + 1, bytes)
  }.toVector

  /**
   * One partition spec for each task: a piece of `stage` if the task has one, or else its range.
   */
  def taskSpecs(stage: ShuffleQueryStageExec): Seq[ShufflePartitionSpec] = {
    val byRange = rangeSpecs(stage)
    tasks.map { task =>
      task.pieces.get(stage.id).fold(byRange(task.range)) { piece =>
        PartialReducerPartitionSpec(ranges(task.range).head, piece.start, piece.end, piece.bytes)
      }
    }
  }
}

private[skew] object SplitStageTasks {

  /**
   * One task of the stage.
   *
   * @param range
   *   the index of the range of partitions that the task reads
   * @param pieces
   *   by the id of a shuffle stage, the piece that the task reads instead of the whole range
   */
  final case class Task(range: Int, pieces: Map[Int, PartitionSlice])

  /** Plans the tasks, or returns `None` if no partition can be split. */
  def from(tree: JoinTree, conf: SQLConf): Option[SplitStageTasks] = {
    val cores = ExpectedCores(conf)
    val shuffles = tree.splittable.map(new PartitionWeights(_, cores, conf))
    val skewedInputs =
      for (shuffle <- shuffles; (partition, skewed) <- shuffle.skewedPartitions)
        yield (partition, shuffle.stage.id -> skewed)
    // For each skewed partition, its pieces in each shuffle stage where it is skewed.
    val piecesByPartition = skewedInputs.groupBy(_._1).map { case (partition, inputs) =>
      partition -> choosePieces(inputs.map(_._2).toMap, tree.partitions)
    }
    Some(piecesByPartition).filter(_.nonEmpty).map { _ =>
      val ranges = tree.ranges
        .flatMap(isolateSkewed(_, piecesByPartition.contains))
        .flatMap(withinTarget(_, shuffles))
        .toVector
      val tasks = ranges.zipWithIndex.flatMap { case (range, index) =>
        combinations(piecesByPartition.getOrElse(range.head, Map.empty[Int, Seq[PartitionSlice]]))
          .map(Task(index, _))
      }
      new SplitStageTasks(
        ranges,
        tasks,
        isWorthReshuffling(
          shuffles,
          piecesByPartition.values.flatMap(_.values),
          cores.min(tree.partitions)))
    }
  }

  /**
   * Compares the most work that a split takes off one task with the cost of another shuffle.
   * Writing and reading the rows again is assumed to cost twice as much as joining them. That work
   * is spread over `parallelism` tasks.
   */
  private def isWorthReshuffling(
      shuffles: Seq[PartitionWeights],
      splits: Iterable[Seq[PartitionSlice]],
      parallelism: Int): Boolean = {
    val gain = splits.map(pieces => pieces.map(_.weight).sum - pieces.map(_.weight).max).max
    gain > 2 * shuffles.map(_.weights.sum).sum / parallelism
  }

  /**
   * Divides a range into ranges that weigh about as much as a piece. Spark coalesces partitions by their
   * bytes, so it puts too many rows in one task if they compress well.
   */
  private def withinTarget(range: Range, shuffles: Seq[PartitionWeights]): Seq[Range] = {
    val count = shuffles.map { shuffle =>
      math.ceil(range.map(shuffle.weights).sum.toDouble / shuffle.targetWeight.max(1L))
    }.max
    val length = math.ceil(range.length / count.max(1.0)).toInt
    (range.head to range.last by length).map(start =>
      start until (start + length).min(range.last + 1))
  }

  /** Divides a range so that each skewed partition in it has a range to itself. */
  private def isolateSkewed(range: Range, isSkewed: Int => Boolean): Seq[Range] = {
    val edges = (Seq(range.head, range.last + 1) ++ range
      .filter(isSkewed)
      .flatMap(skewed => Seq(skewed, skewed + 1))).distinct.sorted
    edges.zip(edges.tail).map { case (start, end) => start until end }
  }

  /**
   * Chooses the pieces of one partition for each input in which it is skewed, by stage id.
   *
   * Every combination of pieces is a task, so each piece is read again for each piece of the other
   * inputs. The combinations are limited to the number of shuffle partitions, or to the most pieces
   * of any one input if that is more. Within that limit, the heaviest pieces are halved first.
   */
  private def choosePieces(
      inputs: Map[Int, SkewedPartition],
      partitions: Int): Map[Int, Seq[PartitionSlice]] = {
    val maxTasks = inputs.values.map(_.pieces.length).max.max(partitions)
    // `counts` is the number of pieces of each input. Doubling a count halves those pieces.
    @tailrec def halved(counts: Map[Int, Int]): Map[Int, Int] = {
      val heaviestFirst = counts.toSeq.sortBy { case (stage, count) =>
        -inputs(stage).weight / count
      }
      val finer = heaviestFirst.map { case (stage, count) =>
        counts.updated(stage, (2 * count).min(inputs(stage).pieces.length))
      }
      finer.find(next => next != counts && next.values.map(_.toLong).product <= maxTasks) match {
        case Some(next) => halved(next)
        case None => counts
      }
    }
    halved(inputs.map(_._1 -> 1)).map { case (stage, count) =>
      stage -> inputs(stage).splitInto(count)
    }
  }

  /** Every way to choose one piece from each input. */
  private def combinations(inputs: Map[Int, Seq[PartitionSlice]]): Seq[Map[Int, PartitionSlice]] =
    inputs.foldLeft(Seq(Map.empty[Int, PartitionSlice])) { case (chosen, (stage, pieces)) =>
      for (others <- chosen; piece <- pieces) yield others.updated(stage, piece)
    }
}

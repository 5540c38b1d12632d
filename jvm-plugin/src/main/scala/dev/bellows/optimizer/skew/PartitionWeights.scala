package dev.bellows.optimizer.skew

import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.execution.adaptive.ShuffleQueryStageExec
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.execution.BellowsShuffleExchangeExec

/**
 * Finds the skewed partitions of a finished shuffle, and divides them into pieces.
 *
 * A partition's weight is the work that it takes, in bytes, which is the unit of Spark's skew
 * settings. The blocks of a hot key can compress to almost nothing. So in a native shuffle, which
 * counts its rows, each row weighs at least as much as a typical row of that shuffle.
 */
private[skew] final class PartitionWeights(
    val stage: ShuffleQueryStageExec,
    cores: Int,
    conf: SQLConf) {
  private val bytes = stage.mapStats.get.bytesByPartitionId
  private val counts = Some(stage.shuffle).collect { case native: BellowsShuffleExchangeExec =>
    native.rowCounts
  }
  private val rows = counts.fold(bytes.map(_ => 0L))(_.byPartition)
  private val typicalRowBytes =
    (PartitionWeights.median(bytes) / PartitionWeights.median(rows).max(1L))
      .max(PartitionWeights.MinRowBytes)

  val weights: Array[Long] =
    bytes.zip(rows).map { case (bytes, rows) => bytes.max(rows * typicalRowBytes) }

  /** The weight that each core gets if the shuffle is spread evenly. */
  private val weightPerCore = weights.sum / cores

  /**
   * A partition is skewed if its weight is over both of Spark's skew limits, and its task would run
   * on well after the other cores had finished the rest.
   */
  private val threshold = {
    val factor = conf.getConf(SQLConf.SKEW_JOIN_SKEWED_PARTITION_FACTOR)
    conf
      .getConf(SQLConf.SKEW_JOIN_SKEWED_PARTITION_THRESHOLD)
      .max((PartitionWeights.median(weights) * factor).toLong)
      .max((weightPerCore * PartitionWeights.MinStragglerFactor).toLong)
  }

  /** The weight to aim for in a piece. */
  val targetWeight: Long = {
    val ordinary = weights.filter(_ <= threshold)
    conf
      .getConf(SQLConf.ADVISORY_PARTITION_SIZE_IN_BYTES)
      .max(ordinary.sum / ordinary.length.max(1))
      .max(weightPerCore / PartitionWeights.MaxPiecesPerCore)
  }

  /**
   * The skewed partitions that can be split, by index. A piece is at least one map task's block.
   */
  def skewedPartitions: Map[Int, SkewedPartition] = {
    val skewed = for {
      partition <- weights.indices if weights(partition) > threshold
      blocks <- ShuffleAccess.blockSizes(stage.mapStats.get.shuffleId, partition)
    } yield {
      val perMapTask = blocks.zipWithIndex.map { case (bytes, mapper) =>
        val rows = counts.fold(0L)(_.rowCount(mapper, partition))
        PartitionSlice(mapper, mapper + 1, bytes, bytes.max(rows * typicalRowBytes))
      }
      val merged = perMapTask.tail.foldLeft(Vector(perMapTask.head)) { (pieces, next) =>
        val last = pieces.last
        val isEitherTiny =
          last.weight.min(next.weight) <= targetWeight * PartitionWeights.MinPieceFraction
        val fits = last.weight + next.weight <= targetWeight || isEitherTiny
        // A piece that is already over the target takes only empty blocks.
        if (fits && last.weight <= targetWeight || next.weight == 0) pieces.init :+ (last + next)
        else pieces :+ next
      }
      partition -> SkewedPartition(perMapTask, merged)
    }
    skewed.filter(_._2.pieces.length > 1).toMap
  }
}

private object PartitionWeights {

  /** The least weight of a row: about what a key alone takes in Spark's own compressed shuffle. */
  private final val MinRowBytes = 8L

  /** How many times a core's even share a partition must weigh, for a split to be worth its cost. */
  private final val MinStragglerFactor = 1.5

  /** This many pieces for each core keep the cores evenly busy, and more would only add tasks. */
  private final val MaxPiecesPerCore = 4

  /** A piece of at most this fraction of the target weight is not worth a task of its own. */
  private final val MinPieceFraction = 0.2

  private def median(values: Array[Long]): Long = values.sorted.apply(values.length / 2)
}

/** One partition's blocks from the map tasks `start` (inclusive) to `end` (exclusive). */
private[skew] final case class PartitionSlice(start: Int, end: Int, bytes: Long, weight: Long) {
  def +(next: PartitionSlice): PartitionSlice =
    PartitionSlice(start, next.end, bytes + next.bytes, weight + next.weight)
}

/**
 * A skewed partition, divided in two ways.
 *
 * @param blocks
 *   one slice for each map task
 * @param pieces
 *   adjacent blocks merged into slices of about the target weight
 */
private[skew] final case class SkewedPartition(
    blocks: Seq[PartitionSlice],
    pieces: Seq[PartitionSlice]) {
  val weight: Long = pieces.map(_.weight).sum

  /** Divides the partition into at most `count` pieces of about equal weight. */
  def splitInto(count: Int): Seq[PartitionSlice] =
    if (count >= pieces.length) pieces
    else {
      // Each block goes to the piece in which the midpoint of its weight falls.
      val blocksByPiece =
        blocks.zip(blocks.scanLeft(0L)(_ + _.weight)).groupBy { case (block, before) =>
          ((before + block.weight / 2.0) * count / weight).toInt.min(count - 1)
        }
      // In the order of the pieces, merge each piece's blocks into one slice.
      blocksByPiece.toVector.sortBy(_._1).map(_._2.map(_._1).reduce(_ + _))
    }
}

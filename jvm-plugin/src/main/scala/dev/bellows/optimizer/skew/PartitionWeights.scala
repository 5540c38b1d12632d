package dev.bellows.optimizer.skew

import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.execution.adaptive.ShuffleQueryStageExec
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.execution.BellowsShuffleExchangeExec

/**
 * How much work each partition of a finished shuffle is, in the bytes that Spark's skew settings
 * are in. A hot key's blocks can compress to almost nothing, so a row of a native shuffle weighs at
 * least what an ordinary one of that shuffle does.
 */
private[skew] final class PartitionWeights(val stage: ShuffleQueryStageExec, conf: SQLConf) {
  private val bytes = stage.mapStats.get.bytesByPartitionId
  private val counts = Some(stage.shuffle).collect { case native: BellowsShuffleExchangeExec =>
    native.rowCounts
  }
  private val rows = counts.fold(bytes.map(_ => 0L))(_.byPartition)
  private val rowBytes = (PartitionWeights.median(bytes) / PartitionWeights.median(rows).max(1L))
    .max(PartitionWeights.LeastRowBytes)

  val weights: Array[Long] =
    bytes.zip(rows).map { case (bytes, rows) => bytes.max(rows * rowBytes) }

  private val threshold = conf
    .getConf(SQLConf.SKEW_JOIN_SKEWED_PARTITION_THRESHOLD)
    .max(
      (PartitionWeights.median(weights) * conf.getConf(
        SQLConf.SKEW_JOIN_SKEWED_PARTITION_FACTOR)).toLong)

  private val target = {
    val ordinary = weights.filter(_ <= threshold)
    conf
      .getConf(SQLConf.ADVISORY_PARTITION_SIZE_IN_BYTES)
      .max(ordinary.sum / ordinary.length.max(1))
  }

  /** Each hot partition that can be cut. A piece is at least one map task's output. */
  def cuts: Map[Int, SkewedPartition] = {
    val cut = for {
      partition <- weights.indices if weights(partition) > threshold
      blocks <- ShuffleAccess.blockSizes(stage.mapStats.get.shuffleId, partition)
    } yield {
      val single = blocks.zipWithIndex.map { case (bytes, mapper) =>
        val rows = counts.fold(0L)(_.of(mapper, partition))
        PartitionSlice(mapper, mapper + 1, bytes, bytes.max(rows * rowBytes))
      }
      val merged = single.tail.foldLeft(Vector(single.head)) { (pieces, next) =>
        val last = pieces.last
        val fits =
          last.weight + next.weight <= target || last.weight.min(
            next.weight) <= target * PartitionWeights.Crumb
        if (fits && last.weight <= target || next.weight == 0) pieces.init :+ (last + next)
        else pieces :+ next
      }
      partition -> SkewedPartition(single, merged)
    }
    cut.filter(_._2.pieces.length > 1).toMap
  }
}

private object PartitionWeights {

  /** About what a key alone takes in one of Spark's own compressed shuffles. */
  private final val LeastRowBytes = 8L

  /** Less than this share of the target size is not worth a task. */
  private final val Crumb = 0.2

  private def median(values: Array[Long]): Long = values.sorted.apply(values.length / 2)
}

/** One partition's blocks from the map tasks `start` until `end`. */
private[skew] final case class PartitionSlice(start: Int, end: Int, bytes: Long, weight: Long) {
  def +(next: PartitionSlice): PartitionSlice =
    PartitionSlice(start, next.end, bytes + next.bytes, weight + next.weight)
}

/** A hot partition as each map task's block, and as the pieces of the size that is aimed at. */
private[skew] final case class SkewedPartition(
    blocks: Seq[PartitionSlice],
    pieces: Seq[PartitionSlice]) {
  val weight: Long = pieces.map(_.weight).sum

  /** At most `count` pieces, of about equal weight. */
  def into(count: Int): Seq[PartitionSlice] =
    if (count >= pieces.length) pieces
    else {
      val shares = blocks.zip(blocks.scanLeft(0L)(_ + _.weight)).groupBy { case (block, before) =>
        ((before + block.weight / 2.0) * count / weight).toInt.min(count - 1)
      }
      shares.toVector.sortBy(_._1).map(_._2.map(_._1).reduce(_ + _))
    }
}

package dev.bellows.shuffle

import scala.collection.concurrent.TrieMap

import org.apache.spark.util.AccumulatorV2

/**
 * Accumulates how many rows each map task wrote to each reduce partition. The skew rule needs this,
 * and Spark's map statuses only report bytes.
 *
 * A task records exact counts for its heaviest partitions, and only the mean for the rest. A
 * retried task replaces its earlier counts.
 */
private[bellows] final class ShuffleRowCounts(val partitions: Int)
    extends AccumulatorV2[(Int, Array[Long]), Int] {
  private val mappers = TrieMap.empty[Int, ShuffleRowCounts.MapperCounts]

  /** The estimated number of rows that one map task wrote to one partition. */
  def rowCount(mapper: Int, partition: Int): Long =
    mappers.get(mapper).fold(0L)(counts => counts.heavy.getOrElse(partition, counts.meanOfRest))

  /** The estimated number of rows in each partition, over all map tasks. */
  def byPartition: Array[Long] = {
    val meanOfRest = mappers.values.map(_.meanOfRest).sum
    val rows = Array.fill(partitions)(meanOfRest)
    for (counts <- mappers.values; (partition, heavy) <- counts.heavy)
      rows(partition) += heavy - counts.meanOfRest
    rows
  }

  /** Records a map task's index and its row count for each partition. */
  override def add(written: (Int, Array[Long])): Unit = {
    val (mapper, rows) = written
    val total = rows.sum
    val heavy = rows.indices
      .filter(rows(_) > ShuffleRowCounts.HeavyFactor * total / partitions)
      .sortBy(-rows(_))
      .take(ShuffleRowCounts.MaxHeavyPartitions)
      .map(partition => partition -> rows(partition))
      .toMap
    mappers(mapper) =
      ShuffleRowCounts.MapperCounts(heavy, (total - heavy.values.sum) / (partitions - heavy.size))
  }

  override def merge(other: AccumulatorV2[(Int, Array[Long]), Int]): Unit =
    mappers ++= other.asInstanceOf[ShuffleRowCounts].mappers

  override def copy(): ShuffleRowCounts = {
    val copied = copyAndReset()
    copied.merge(this)
    copied
  }

  override def copyAndReset(): ShuffleRowCounts = new ShuffleRowCounts(partitions)
  override def isZero: Boolean = mappers.isEmpty
  override def reset(): Unit = mappers.clear()

  /** How many map tasks have been counted. */
  override def value: Int = mappers.size
}

private object ShuffleRowCounts {

  /**
   * One map task's row counts.
   *
   * @param heavy
   *   the exact count for each heavy partition
   * @param meanOfRest
   *   the mean count of all other partitions
   */
  private final case class MapperCounts(heavy: Map[Int, Long], meanOfRest: Long)

  /** A partition is heavy if it has more than this many times the task's mean row count. */
  private final val HeavyFactor = 1.5
  private final val MaxHeavyPartitions = 32
}

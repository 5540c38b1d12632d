package dev.bellows.shuffle

import scala.collection.concurrent.TrieMap

import org.apache.spark.util.AccumulatorV2

/**
 * How many rows each map task wrote to each partition, which Spark's map statuses do not say. Only
 * a task's heaviest partitions are counted apart. A task that runs again replaces its counts.
 */
private[bellows] final class ShuffleRowCounts(val partitions: Int)
    extends AccumulatorV2[(Int, Array[Long]), Int] {
  private val mappers = TrieMap.empty[Int, ShuffleRowCounts.OfMapper]

  def of(mapper: Int, partition: Int): Long =
    mappers.get(mapper).fold(0L)(own => own.heavy.getOrElse(partition, own.ordinary))

  def byPartition: Array[Long] = {
    val ordinary = mappers.values.map(_.ordinary).sum
    val rows = Array.fill(partitions)(ordinary)
    for (own <- mappers.values; (partition, heavy) <- own.heavy)
      rows(partition) += heavy - own.ordinary
    rows
  }

  /** Takes a map task's index, and its rows by partition. */
  override def add(written: (Int, Array[Long])): Unit = {
    val (mapper, rows) = written
    val total = rows.sum
    val heavy = rows.indices
      .filter(rows(_) > ShuffleRowCounts.HeavyFactor * total / partitions)
      .sortBy(-rows(_))
      .take(ShuffleRowCounts.MaxHeavy)
      .map(partition => partition -> rows(partition))
      .toMap
    mappers(mapper) =
      ShuffleRowCounts.OfMapper(heavy, (total - heavy.values.sum) / (partitions - heavy.size))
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

  /** `ordinary` is the mean of the partitions that are not heavy. */
  private final case class OfMapper(heavy: Map[Int, Long], ordinary: Long)

  /** A heavy partition has this many times the mean. */
  private final val HeavyFactor = 1.5
  private final val MaxHeavy = 32
}

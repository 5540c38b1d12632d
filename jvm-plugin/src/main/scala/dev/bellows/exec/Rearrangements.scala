package dev.bellows.exec

import scala.reflect.ClassTag

import org.apache.spark.{NarrowDependency, Partition, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.plans.physical.UnknownPartitioning
import org.apache.spark.sql.execution.{CoalesceExec, UnionExec}
import org.apache.spark.sql.vectorized.ColumnarBatch

/** Puts partitions of batches together in new ways, without touching a batch. */
private[bellows] object Rearrangements {
  type Batches = RDD[ColumnarBatch]

  /** A union that claims a partitioning zips its children. Spark's own does so only for rows. */
  def union(node: UnionExec): Batches = {
    val children = node.children.map(_.executeColumnar())
    (node.outputPartitioning, children.filter(_.getNumPartitions > 0)) match {
      case (_: UnknownPartitioning, _) | (_, Seq()) => children.head.context.union(children)
      case (partitioning, present) => Shim.zipUnion(present, partitioning.numPartitions)
    }
  }

  /** A single partition is promised even if there is no input. */
  def coalesce(node: CoalesceExec): Batches = node.child.executeColumnar() match {
    case none if none.getNumPartitions == 0 && node.numPartitions == 1 =>
      none.context.parallelize(Seq.empty[ColumnarBatch], 1)
    case batches => batches.coalesce(node.numPartitions, shuffle = false)
  }

  /** The two sides, each with a partition for every pair of partitions. */
  def crossed(left: Batches, right: Batches): (Batches, Batches) = {
    val width = right.getNumPartitions
    val count = left.getNumPartitions * width
    (new Repeated(left, count, _ / width), new Repeated(right, count, _ % width))
  }

  /** Partition `i` is the parent's partition `sources(i)`. */
  def repeated[T: ClassTag](parent: RDD[T], sources: Vector[Int]): RDD[T] =
    new Repeated(parent, sources.length, sources)

  private final case class Repeat(index: Int, original: Partition) extends Partition

  private final class Repeated[T: ClassTag](parent: RDD[T], count: Int, source: Int => Int)
      extends RDD[T](
        parent.context,
        Seq(new NarrowDependency(parent) {
          override def getParents(partition: Int): Seq[Int] = Seq(source(partition))
        })) {
    override protected def getPartitions: Array[Partition] =
      Array.tabulate(count)(index => Repeat(index, parent.partitions(source(index))))

    override def compute(split: Partition, context: TaskContext): Iterator[T] =
      parent.iterator(split.asInstanceOf[Repeat].original, context)
  }
}

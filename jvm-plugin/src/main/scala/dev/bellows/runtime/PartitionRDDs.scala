package dev.bellows.runtime

import scala.reflect.ClassTag

import org.apache.spark.{NarrowDependency, Partition, SparkContext, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.execution.{CoalesceExec, UnionExec}
import org.apache.spark.sql.vectorized.ColumnarBatch

/** Puts partitions of batches together in new ways, without touching a batch. */
private[bellows] object PartitionRDDs {
  type Batches = RDD[ColumnarBatch]

  /** A union that claims a partitioning zips its children. Spark's own does so only for rows. */
  def union(node: UnionExec): Batches = {
    val children = node.children.map(_.executeColumnar())
    val present = children.filter(_.getNumPartitions > 0)
    if (Shim.isConcatenated(node.outputPartitioning) || present.isEmpty)
      children.head.context.union(children)
    else Shim.zipUnion(present, node.outputPartitioning.numPartitions)
  }

  /** A single partition is promised even if there is no input. */
  def coalesce(node: CoalesceExec): Batches = node.child.executeColumnar() match {
    case none if none.getNumPartitions == 0 && node.numPartitions == 1 =>
      oneEmptyPartition(none.context)
    case batches => batches.coalesce(node.numPartitions, shuffle = false)
  }

  /** `parallelize` would send a collection through Kryo, which may require it to be registered. */
  def oneEmptyPartition(context: SparkContext): Batches = new OneEmptyPartition(context)

  private case object OnlyPartition extends Partition {
    override def index: Int = 0
  }

  private final class OneEmptyPartition(context: SparkContext)
      extends RDD[ColumnarBatch](context, Nil) {
    override protected def getPartitions: Array[Partition] = Array(OnlyPartition)
    override def compute(split: Partition, task: TaskContext): Iterator[ColumnarBatch] =
      Iterator.empty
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

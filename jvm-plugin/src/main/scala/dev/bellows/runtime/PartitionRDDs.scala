package dev.bellows.runtime

import scala.reflect.ClassTag

import org.apache.spark.{NarrowDependency, Partition, SparkContext, TaskContext}
import org.apache.spark.rdd.{PartitionCoalescer, PartitionGroup, RDD}
import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.execution.{CoalesceExec, UnionExec}
import org.apache.spark.sql.vectorized.ColumnarBatch

/** Builds RDDs that only rearrange partitions, without reading or copying any batch. */
private[bellows] object PartitionRDDs {
  type Batches = RDD[ColumnarBatch]

  /**
   * Executes a union. If the union reports an output partitioning, partition `i` of the result must
   * combine partition `i` of every child. Spark's `UnionExec` does that only for rows, not batches.
   */
  def union(node: UnionExec): Batches = {
    val children = node.children.map(_.executeColumnar())
    val nonEmpty = children.filter(_.getNumPartitions > 0)
    if (Shim.isConcatenated(node.outputPartitioning) || nonEmpty.isEmpty)
      children.head.context.union(children)
    else Shim.zipUnion(nonEmpty, node.outputPartitioning.numPartitions)
  }

  def coalesce(node: CoalesceExec): Batches = node.child.executeColumnar() match {
    case batches if node.numPartitions == 1 => single(batches)
    case batches => batches.coalesce(node.numPartitions, shuffle = false)
  }

  /** Joins all partitions into one. There is a partition even if `batches` has none. */
  def single(batches: Batches): Batches = batches.getNumPartitions match {
    case 0 => oneEmptyPartition(batches.context)
    case 1 => batches
    case _ => batches.coalesce(1, shuffle = false)
  }

  /**
   * Joins runs of adjacent partitions into `count` partitions, which keeps the order of the rows.
   */
  def adjacentGroups(rows: RDD[_], count: Int): RDD[_] =
    rows.coalesce(count, shuffle = false, Some(new AdjacentCoalescer))(null)

  private final class AdjacentCoalescer extends PartitionCoalescer with Serializable {
    override def coalesce(count: Int, parent: RDD[_]): Array[PartitionGroup] = {
      val groups = Array.fill(count)(new PartitionGroup)
      for (partition <- parent.partitions)
        groups(
          (partition.index.toLong * count / parent.getNumPartitions).toInt).partitions += partition
      groups
    }
  }

  /**
   * An RDD with one empty partition. `parallelize` would send a collection through Kryo, which may
   * be configured to reject unregistered classes.
   */
  def oneEmptyPartition(context: SparkContext): Batches = new OneEmptyPartitionRDD(context)

  private case object OnlyPartition extends Partition {
    override def index: Int = 0
  }

  private final class OneEmptyPartitionRDD(context: SparkContext)
      extends RDD[ColumnarBatch](context, Nil) {
    override protected def getPartitions: Array[Partition] = Array(OnlyPartition)
    override def compute(split: Partition, task: TaskContext): Iterator[ColumnarBatch] =
      Iterator.empty
  }

  /** Expands both sides of a Cartesian product to one partition for each pair of partitions. */
  def cartesian(left: Batches, right: Batches): (Batches, Batches) = {
    val rightCount = right.getNumPartitions
    val count = left.getNumPartitions * rightCount
    (new RepeatedRDD(left, count, _ / rightCount), new RepeatedRDD(right, count, _ % rightCount))
  }

  /** An RDD whose partition `i` is the parent's partition `sources(i)`. */
  def repeated[T: ClassTag](parent: RDD[T], sources: Vector[Int]): RDD[T] =
    new RepeatedRDD(parent, sources.length, sources)

  private final case class RepeatedPartition(index: Int, original: Partition) extends Partition

  private final class RepeatedRDD[T: ClassTag](parent: RDD[T], count: Int, source: Int => Int)
      extends RDD[T](
        parent.context,
        Seq(new NarrowDependency(parent) {
          override def getParents(partition: Int): Seq[Int] = Seq(source(partition))
        })) {
    override protected def getPartitions: Array[Partition] =
      Array.tabulate(count)(index => RepeatedPartition(index, parent.partitions(source(index))))

    override def compute(split: Partition, context: TaskContext): Iterator[T] =
      parent.iterator(split.asInstanceOf[RepeatedPartition].original, context)
  }
}

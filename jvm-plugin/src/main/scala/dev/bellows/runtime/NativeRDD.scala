package dev.bellows.runtime

import org.apache.spark.{Partition, SparkContext, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.vectorized.ColumnarBatch

/**
 * The input of one task of a [[NativeRDD]].
 *
 * @param parents
 *   the partition to read from each input RDD, by input index
 * @param leaves
 *   the part to read from each scan or range, by operator index
 */
private final case class NativePartition(
    index: Int,
    parents: Map[Int, Partition],
    leaves: Map[Int, LeafPartition])
    extends Partition

/** Runs a native plan once for each partition. Task `i` reads partition `i` of every input. */
private[bellows] final class NativeRDD(
    context: SparkContext,
    stage: NativeStage,
    @transient private val leafPartitions: Seq[Map[Int, LeafPartition]])
    extends RDD[ColumnarBatch](context, stage.dependencies) {

  override protected def getPartitions: Array[Partition] =
    Array.tabulate(leafPartitions.length) { index =>
      val parents = stage.inputs.zipWithIndex.collect {
        case (NativeStage.RddInput(rdd), input) => input -> rdd.partitions(index)
        case (NativeStage.WholeInput(rdd), input) => input -> rdd.partitions(0)
      }
      NativePartition(index, parents.toMap, leafPartitions(index))
    }

  override protected def getPreferredLocations(split: Partition): Seq[String] =
    leafPartitions(split.index).values.toSeq.collect { case LeafPartition.FileSplits(files) =>
      files.preferredLocations().toSeq
    }.flatten

  override def compute(split: Partition, context: TaskContext): Iterator[ColumnarBatch] =
    new NativeTask(stage, split.asInstanceOf[NativePartition], context).run()
}

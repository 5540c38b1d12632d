package dev.bellows.exec

import org.apache.spark.{Dependency, OneToOneDependency}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.{ByteArrays, TaskChecksum}
import org.apache.spark.sql.execution.RangeExec
import org.apache.spark.sql.execution.datasources.FilePartition
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.types.DataType
import org.apache.spark.sql.vectorized.ColumnarBatch

/** What all the tasks of a run of native operators have in common. Maps are by operator. */
private[exec] final case class Stage(
    plan: Array[Byte],
    output: Seq[DataType],
    inputs: Seq[Stage.Input],
    leaves: Map[Int, Stage.Leaf],
    tables: Map[Int, SharedTable],
    roundRobin: Option[Int],
    checksum: Option[TaskChecksum],
    replay: OnDemand[Replay],
    metrics: Seq[(SQLMetric, Seq[Int])]) {
  def dependencies: Seq[Dependency[_]] = inputs.collect { case Stage.Batches(rdd) =>
    new OneToOneDependency(rdd)
  }
}

private[exec] object Stage {
  sealed trait Input extends Serializable
  final case class Batches(rdd: RDD[ColumnarBatch]) extends Input
  final case class Blocks(broadcast: Broadcast[ByteArrays.Packed]) extends Input

  trait Leaf extends Serializable
  case object Range extends Leaf

  /** One task's part of a leaf. */
  sealed trait Share extends Serializable
  final case class Slice(start: Long, count: Long) extends Share
  final case class Splits(partition: FilePartition) extends Share

  /** Cut where Spark cuts them. */
  def slices(range: RangeExec): Seq[Share] = {
    def rowsBefore(slice: Int) = range.numElements * slice / range.numSlices
    (0 until (if (range.isEmptyRange) 0 else range.numSlices)).map { slice =>
      Slice(
        (rowsBefore(slice) * range.step + range.start).toLong,
        (rowsBefore(slice + 1) - rowsBefore(slice)).toLong)
    }
  }
}

package dev.bellows.exec

import scala.collection.mutable

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.TaskChecksum
import org.apache.spark.sql.catalyst.expressions.{Attribute, BindReferences, Expression}
import org.apache.spark.sql.catalyst.plans.physical.SinglePartition
import org.apache.spark.sql.execution.{FileSourceScanExec, RangeExec, SparkPlan}
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.plan.{Partitions, PlanWriter, Written}
import dev.bellows.skew.Reread

/** Writes a run of native operators together with what its tasks read, and makes their RDD. */
private[exec] final class StageWriter private (root: SparkPlan)
    extends PlanWriter(root.conf, subqueriesHaveRun = true) {
  private[this] val inputs = mutable.Buffer.empty[Stage.Input]
  private[this] val leaves = mutable.Map.empty[Int, (Stage.Leaf, Seq[Stage.Share])]
  private[this] val tables = mutable.Map.empty[Int, SharedTable]
  private[this] val additions = mutable.Map.empty[Int, Seq[Option[Expression]]]
  private[this] val sinks = mutable.Buffer.empty[(SQLMetric, Seq[Int])]

  /** The operators that some node has claimed the metrics of. */
  private[this] val claimed = mutable.Set.empty[Int]
  private[this] var depth = 0

  override def child(node: SparkPlan): Written = node match {
    case native: BellowsOperatorExec if native.isFusible && depth < StageWriter.MaxFused =>
      depth += 1
      try measured(native.metrics)(native.write(this))
      finally depth -= 1
    case _ => batches(node.executeColumnar(), node.output)
  }

  /** Gives `metrics` the counters of what `write` adds, other than its children's. */
  def measured(metrics: Map[String, SQLMetric])(write: => Written): Written = {
    val start = size
    val written = write
    val own = (start until size).filter(claimed.add)
    sinks ++= NativeMetrics.sinks(metrics, own)
    written
  }

  private def batches(rdd: RDD[ColumnarBatch], output: Seq[Attribute]): Written = {
    inputs += Stage.Batches(rdd)
    measured(Map.empty)(input(output))
  }

  override def broadcast(node: SparkPlan, keys: Seq[Expression]): (Written, Int => Unit) = {
    val blocks = BellowsExec.behind(node).get.asInstanceOf[BellowsBroadcastExchangeExec].blocks
    val table =
      SharedTable.OfBroadcast(
        blocks,
        BindReferences.bindReferences(keys, node.output).map(_.canonicalized))
    inputs += Stage.Blocks(blocks)
    (decoded(node.output), join => tables(join) = table)
  }

  override def shares(join: Int, build: SparkPlan): Unit = {
    val readers =
      Reread.contents(build).toSeq.flatMap(_.zipWithIndex).groupBy(_._1).values.map(_.map(_._2))
    val firstReaders =
      readers.filter(_.length > 1).flatMap(tasks => tasks.map(_ -> tasks.head)).toMap
    if (firstReaders.nonEmpty) {
      tables(join) =
        SharedTable.OfRepeats(root.session.sparkContext.broadcast(new Array[Byte](1)), firstReaders)
    }
  }

  override def crossed(left: SparkPlan, right: SparkPlan): (Written, Written) = {
    val (lefts, rights) = Rearrangements.crossed(left.executeColumnar(), right.executeColumnar())
    (batches(lefts, left.output), batches(rights, right.output))
  }

  override def gathered(write: PlanWriter => Written): Written = {
    val each = new StageWriter(root)
    val written = write(each)
    val rdd =
      if (each.partitionCount == 1) each.finish(written)
      else
        new BlockShuffle(
          each.finish(Partitions.write(written, SinglePartition, Nil, each)),
          1,
          written.output,
          root.conf).read()
    batches(rdd, written.output)
  }

  override def concatenated(
      first: PlanWriter => Written,
      second: PlanWriter => Written): Written = {
    val other = new StageWriter(root)
    val written = second(other)
    batches(StageWriter.run(root)(first).union(other.finish(written)), written.output)
  }

  override def reads(operator: Int, range: RangeExec): Unit = leaves(operator) =
    (Stage.Range, Stage.slices(range))

  override def reads(operator: Int, scan: FileSourceScanExec): Unit = leaves(operator) =
    Files.of(scan)

  override def overflows(operator: Int, adds: Seq[Option[Expression]]): Unit = additions(operator) =
    adds

  private def parents = inputs.collect { case Stage.Batches(rdd) => rdd }.toList

  private def partitionCount: Int =
    (parents.map(_.getNumPartitions) ++ leaves.values.map(_._2.length)).distinct match {
      case Seq(count) => count
      case counts =>
        throw new IllegalStateException(
          s"a stage's inputs have ${counts.mkString(" and ")} partitions")
    }

  /** `roundRobin` is the number of partitions that the plan deals rows to, if it does. */
  def finish(
      last: Written,
      roundRobin: Option[Int] = None,
      checksum: Option[TaskChecksum] = None): RDD[ColumnarBatch] = {
    val replay = new Replay(calls.map(_.toMap).toVector, additions.toMap)
    val stage = Stage(
      bytes,
      last.output.map(_.dataType),
      inputs.toList,
      leaves.map(each => each._1 -> each._2._1).toMap,
      tables.toMap,
      roundRobin,
      checksum,
      new OnDemand(replay),
      sinks.toList
    )
    val shares = Vector.tabulate(partitionCount)(index =>
      leaves.map { case (operator, (_, all)) => operator -> all(index) }.toMap)
    new NativeRDD(root.session.sparkContext, stage, shares)
  }
}

private[exec] object StageWriter {

  /**
   * The library's operators nest at most 100 deep. A node adds at most four to its child's, and a
   * run's two ends fewer than twenty.
   */
  private final val MaxFused = 20

  def run(root: SparkPlan, roundRobin: Option[Int] = None, checksum: Option[TaskChecksum] = None)(
      write: StageWriter => Written): RDD[ColumnarBatch] = {
    val writer = new StageWriter(root)
    writer.finish(write(writer), roundRobin, checksum)
  }
}

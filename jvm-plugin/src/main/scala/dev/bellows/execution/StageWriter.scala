package dev.bellows.execution

import scala.collection.mutable

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.{Shim, TaskChecksum}
import org.apache.spark.sql.catalyst.expressions.{Attribute, BindReferences}
import org.apache.spark.sql.catalyst.plans.physical.SinglePartition
import org.apache.spark.sql.execution.{RangeExec, SparkPlan}
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.runtime.{
  ErrorReplay,
  LazilyDeserialized,
  LeafPartition,
  NativeMetrics,
  NativeRDD,
  NativeStage,
  PartitionRDDs,
  SharedHashTable,
  SplitSource
}
import dev.bellows.scan.ScanProvider
import dev.bellows.serde.{OperatorRef, PartitioningWriter, PlanWriter, SharedBuildSide}
import dev.bellows.shuffle.BlockShuffle

/** Writes adjacent native operators as one native plan, and makes the RDD that runs it. */
private[execution] final class StageWriter private (root: SparkPlan)
    extends PlanWriter(root.conf, subqueriesHaveRun = true) {
  private[this] val inputs = mutable.Buffer.empty[NativeStage.Input]
  private[this] val metrics = mutable.Buffer.empty[(SQLMetric, Seq[Int])]

  /** The operators whose counters have been assigned to some Spark node's metrics. */
  private[this] val measuredOperators = mutable.Set.empty[Int]
  private[this] var depth = 0

  override def child(node: SparkPlan): OperatorRef = node match {
    case native: BellowsOperatorExec if native.isFusible && depth < StageWriter.MaxFusedNodes =>
      depth += 1
      try measured(native.metrics)(native.writeForExecution(this))
      finally depth -= 1
    case _ => rddInput(node.executeColumnar(), node.output)
  }

  /** Feeds `nodeMetrics` from the operators that `write` adds, except those of the node's children. */
  def measured(nodeMetrics: Map[String, SQLMetric])(write: => OperatorRef): OperatorRef = {
    val start = size
    val written = write
    metrics ++= NativeMetrics.sinks(nodeMetrics, (start until size).filter(measuredOperators.add))
    written
  }

  private def rddInput(rdd: RDD[ColumnarBatch], output: Seq[Attribute]): OperatorRef = {
    inputs += NativeStage.RddInput(rdd)
    measured(Map.empty)(input(output))
  }

  private def broadcastBlocks(node: SparkPlan) =
    BellowsExec.unwrap(node).collect { case exchange: BellowsBroadcastExchangeExec =>
      exchange.blocks
    }

  override def broadcast(node: SparkPlan): OperatorRef = {
    inputs += NativeStage.BroadcastInput(broadcastBlocks(node).get)
    decoded(node.output)
  }

  override def crossed(left: SparkPlan, right: SparkPlan): (OperatorRef, OperatorRef) = {
    val (lefts, rights) = PartitionRDDs.crossed(left.executeColumnar(), right.executeColumnar())
    (rddInput(lefts, left.output), rddInput(rights, right.output))
  }

  override def gathered(write: PlanWriter => OperatorRef): OperatorRef = {
    val perPartition = new StageWriter(root)
    val rows = write(perPartition)
    val rdd =
      if (perPartition.partitionCount == 1) perPartition.finish(rows)
      else {
        val blocks = PartitioningWriter.write(rows, SinglePartition, Nil, perPartition)
        new BlockShuffle(perPartition.finish(blocks), 1, rows.output, root.conf).read()
      }
    rddInput(rdd, rows.output)
  }

  override def concatenated(
      first: PlanWriter => OperatorRef,
      second: PlanWriter => OperatorRef): OperatorRef = {
    val secondWriter = new StageWriter(root)
    val rows = second(secondWriter)
    rddInput(StageWriter.run(root)(first).union(secondWriter.finish(rows)), rows.output)
  }

  /** Each leaf's source of files, if it is a scan, and its partitions. Valid once all are written. */
  private lazy val plannedLeaves: Map[Int, (Option[SplitSource], Seq[LeafPartition])] =
    leaves.toMap.map {
      case (operator, range: RangeExec) => (operator, (None, LeafPartition.of(range)))
      case (operator, scan) =>
        val (source, partitions) = ScanProvider.nativeScan(scan).get.splits()
        (operator, (Some(source), partitions.map(LeafPartition.FileSplits).toVector))
    }

  private def partitionCount: Int = {
    val ofInputs = inputs.toList.collect { case NativeStage.RddInput(rdd) => rdd.getNumPartitions }
    (ofInputs ++ plannedLeaves.values.map(_._2.length)).distinct match {
      case Seq(count) => count
      case counts =>
        throw new IllegalStateException(
          s"a stage's inputs have ${counts.mkString(" and ")} partitions")
    }
  }

  private def sharedTable(side: SharedBuildSide): Option[SharedHashTable] =
    broadcastBlocks(side.node) match {
      case Some(blocks) =>
        val keys = BindReferences.bindReferences(side.keys, side.node.output)
        Some(SharedHashTable.OfBroadcast(blocks, keys.map(_.canonicalized)))
      case None => repeatedPartitions(side.node)
    }

  /** The tasks of a skewed join that read the same partition of the build side share its table. */
  private def repeatedPartitions(buildSide: SparkPlan): Option[SharedHashTable] = {
    val contents = PartitionMappingExec.contents(buildSide).getOrElse(Nil)
    val tasksByContent = contents.zipWithIndex.groupBy(_._1).values.map(_.map(_._2))
    val firstReaders =
      tasksByContent.filter(_.length > 1).flatMap(tasks => tasks.map(_ -> tasks.head)).toMap
    Shim.when(firstReaders.nonEmpty) {
      SharedHashTable.OfRepeats(
        root.session.sparkContext.broadcast(new Array[Byte](1)),
        firstReaders)
    }
  }

  private def finish(
      last: OperatorRef,
      roundRobin: Option[Int] = None,
      checksum: Option[TaskChecksum] = None): RDD[ColumnarBatch] = {
    val scans = plannedLeaves.collect { case (operator, (Some(source), _)) => operator -> source }
    val sharedTables =
      for ((join, side) <- sharedBuildSides.toSeq; table <- sharedTable(side)) yield join -> table
    val stage = NativeStage(
      bytes,
      last.output.map(_.dataType),
      inputs.toList,
      scans,
      sharedTables.toMap,
      roundRobin,
      checksum,
      new LazilyDeserialized(new ErrorReplay(calls.map(_.toMap).toVector, sumAdditions.toMap)),
      metrics.toList
    )
    val leafPartitions = Vector.tabulate(partitionCount) { index =>
      plannedLeaves.map { case (operator, (_, partitions)) => operator -> partitions(index) }
    }
    new NativeRDD(root.session.sparkContext, stage, leafPartitions)
  }
}

private[execution] object StageWriter {

  /**
   * A native plan may be 100 operators deep. One Spark node becomes at most four of them, and the
   * plan's input and output add fewer than twenty.
   */
  private final val MaxFusedNodes = 20

  /** The RDD of the plan that `write` builds. See `NativeStage` for the optional arguments. */
  def run(root: SparkPlan, roundRobin: Option[Int] = None, checksum: Option[TaskChecksum] = None)(
      write: StageWriter => OperatorRef): RDD[ColumnarBatch] = {
    val writer = new StageWriter(root)
    writer.finish(write(writer), roundRobin, checksum)
  }
}

package dev.bellows.exec

import java.io.{FileNotFoundException, IOException}
import java.nio.ByteBuffer

import org.apache.spark.{Partition, SparkContext, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.{QueryAccess, Shim, ShuffleAccess, SpillAccess}
import org.apache.spark.sql.execution.datasources.PartitionedFile
import org.apache.spark.sql.vectorized.ColumnarBatch

import dev.bellows.boundary.{NativeIterator, SparkCall, TaskHost}
import dev.bellows.memory.HeapBuffers
import dev.bellows.proto
import dev.bellows.proto.Metric

/** A task gets only its own parents' partitions, by input, and its own share of each leaf. */
private final case class NativePartition(
    index: Int,
    parents: Map[Int, Partition],
    shares: Map[Int, Stage.Share])
    extends Partition

/** Runs a stage's plan once for each partition, over its inputs' partitions of the same number. */
private[exec] final class NativeRDD(
    context: SparkContext,
    stage: Stage,
    @transient private val shares: Seq[Map[Int, Stage.Share]])
    extends RDD[ColumnarBatch](context, stage.dependencies) {

  override protected def getPartitions: Array[Partition] = Array.tabulate(shares.length) { index =>
    val parents = stage.inputs.zipWithIndex.collect { case (Stage.Batches(rdd), input) =>
      input -> rdd.partitions(index)
    }
    NativePartition(index, parents.toMap, shares(index))
  }

  override protected def getPreferredLocations(split: Partition): Seq[String] =
    shares(split.index).values.toSeq.collect { case Stage.Splits(files) =>
      files.preferredLocations().toSeq
    }.flatten

  override def compute(split: Partition, context: TaskContext): Iterator[ColumnarBatch] = {
    val task = new NativeTask(stage, split.asInstanceOf[NativePartition], context)
    new NativeIterator(stage.plan, task.describe.toByteArray, stage.output, task, context)
  }
}

private final class NativeTask(stage: Stage, partition: NativePartition, context: TaskContext)
    extends TaskHost {

  /** The one remote file that is open. A task's scans read one file at a time. */
  private[this] var remote: Option[(PartitionedFile, RemoteFile)] = None
  private[this] lazy val prefetchBuffers = HeapBuffers(context)

  /** Spark's reader adds its own rows to the task's input metrics. */
  private[this] var rowsCountedBySpark = 0L
  private[this] var bytesRead = 0L

  // Spark's reader overwrites the task's count of bytes when the task completes. Listeners run last
  // first, so this one comes after it.
  context.addTaskCompletionListener[Unit](QueryAccess.recordInput(_, bytesRead, rows = 0L))

  private def files(operator: Int) = stage.leaves(operator).asInstanceOf[Files]

  private def file(operator: Int, split: Int) =
    partition.shares(operator).asInstanceOf[Stage.Splits].partition.files(split)

  def describe: proto.Task = {
    val task = proto.Task.newBuilder
    for ((operator, share) <- partition.shares) {
      val leaf = proto.LeafPartition.newBuilder
      share match {
        case Stage.Slice(start, count) =>
          leaf.setRange(proto.RangePartition.newBuilder.setStart(start).setCount(count))
        case Stage.Splits(own) =>
          val splits = proto.FilePartition.newBuilder
          own.files.foreach(file => splits.addSplits(files(operator).describe(file)))
          leaf.setFiles(splits)
      }
      task.putLeaves(operator, leaf.build)
    }
    for ((join, table) <- stage.tables; name <- table.name(partition.index))
      task.putSharedTables(join, name)
    stage.roundRobin.foreach(count =>
      task.setRoundRobinStart(ShuffleAccess.roundRobinStart(context.partitionId(), count)))
    task.build
  }

  override def input(index: Int): Iterator[ColumnarBatch] = stage.inputs(index) match {
    case Stage.Batches(rdd) => rdd.iterator(partition.parents(index), context)
    case Stage.Blocks(broadcast) =>
      Blocks.asBatches(Blocks.records(broadcast.value), context)
  }

  override def call(operator: Int, expr: Int): (SparkCall, Int) =
    (stage.replay.value.calls(operator)(expr), partition.index)

  override def enterSplit(operator: Int, split: Option[Int]): Unit =
    QueryAccess.setInputFile(split.map(file(operator, _)))

  override def expectReads(operator: Int, split: Int, ranges: Seq[(Long, Long)]): Unit =
    reading(operator, split)(_.expect(ranges))

  override def readFile(operator: Int, split: Int, offset: Long, into: ByteBuffer): Unit =
    reading(operator, split)(_.read(offset, into))

  private def reading(operator: Int, split: Int)(use: RemoteFile => Unit): Unit = {
    def path = file(operator, split).urlEncodedPath
    try use(opened(operator, split))
    catch {
      case cause: FileNotFoundException if files(operator).ignoresMissing =>
        throw new TaskHost.IgnoredFile(cause)
      case cause: FileNotFoundException => throw Shim.fileNotFound(cause, path)
      case cause: IOException => throw QueryAccess.cannotReadFile(cause, path)
    }
  }

  private def opened(operator: Int, split: Int): RemoteFile = {
    val wanted = file(operator, split)
    if (!remote.exists(_._1 eq wanted)) {
      closeRemote()
      remote = Some((wanted, files(operator).open(wanted, prefetchBuffers)))
    }
    remote.get._2
  }

  private def closeRemote(): Unit = {
    val open = remote
    remote = None
    open.foreach(_._2.close())
  }

  override def readWithSpark(operator: Int, split: Int): Iterator[ColumnarBatch] =
    files(operator).readWithSpark(file(operator, split), context).map { batch =>
      rowsCountedBySpark += batch.numRows
      batch
    }

  override def exceptionFor(failure: proto.Failure): Throwable =
    if (failure.hasFile) {
      val path = file(failure.getFile.getOperator, failure.getFile.getSplit).urlEncodedPath
      QueryAccess.cannotReadFile(new IOException(failure.getMessage), path)
    } else {
      stage.replay.value.exceptionFor(failure, partition.index)
    }

  override def report(counters: Array[Long]): Unit = {
    for ((metric, positions) <- stage.metrics; total = positions.map(counters).sum if total > 0)
      metric.add(total)
    def ofLeaves(metric: Metric) =
      stage.leaves.keysIterator.map(leaf => counters(NativeMetrics.position(leaf, metric))).sum
    bytesRead = ofLeaves(Metric.BYTES_READ)
    QueryAccess.recordInput(
      context,
      bytes = 0L,
      (ofLeaves(Metric.OUTPUT_ROWS) - rowsCountedBySpark).max(0L))
    def total(metric: Metric) = NativeMetrics.total(counters, metric)
    SpillAccess.record(
      context,
      total(Metric.SPILLED_BYTES),
      total(Metric.SPILLED_DISK_BYTES),
      total(Metric.PEAK_MEMORY))
    stage.checksum.foreach(_.value = total(Metric.ROW_CHECKSUM))
    closeRemote()
  }
}

package dev.bellows.execution

import java.util.concurrent.{Future => JavaFuture, TimeoutException, TimeUnit}

import scala.concurrent.{Future, Promise}
import scala.util.control.NonFatal

import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.bellows.{ByteArrays, QueryAccess, Shim, ShuffleAccess}
import org.apache.spark.sql.catalyst.plans.logical.Statistics
import org.apache.spark.sql.catalyst.plans.physical.{
  BroadcastMode,
  BroadcastPartitioning,
  Partitioning,
  SinglePartition
}
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution.{RDDScanExec, SparkPlan, SQLExecution}
import org.apache.spark.sql.execution.exchange.BroadcastExchangeLike
import org.apache.spark.sql.execution.joins.HashedRelationBroadcastMode
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.sql.internal.{SQLConf, StaticSQLConf}
import org.apache.spark.sql.types.LongType
import org.apache.spark.unsafe.map.BytesToBytesMap

import dev.bellows.runtime.{ColumnBlocks, NativeMetrics, PartitionRDDs}
import dev.bellows.serde.PartitioningWriter

/** Broadcasts column blocks. Spark's relation is made from them only if a JVM operator asks for it. */
case class BellowsBroadcastExchangeExec(mode: BroadcastMode, child: SparkPlan)
    extends BroadcastExchangeLike
    with BellowsExec {
  override def nodeName: String = "BellowsBroadcastExchange"
  override def outputPartitioning: Partitioning = BroadcastPartitioning(mode)
  override lazy val metrics: Map[String, SQLMetric] = NativeMetrics.ofExchange(sparkContext)

  override def runtimeStatistics: Statistics =
    Statistics(metrics("dataSize").value, Some(metrics("writtenRows").value))

  /** A broadcast runs once, so its statistics must stay. */
  override def resetMetrics(): Unit = ()

  @transient private lazy val promise = Promise[Broadcast[Any]]()

  override protected def completionFuture: Future[Broadcast[Any]] = promise.future

  @transient override lazy val relationFuture: JavaFuture[Broadcast[Any]] =
    SQLExecution.withThreadLocalCaptured(session, BellowsBroadcastExchangeExec.threads) {
      try {
        sparkContext.addJobTag(jobTag)
        sparkContext.setInterruptOnCancel(true)
        val broadcast = sparkContext.broadcast[Any](collectBlocks())
        promise.success(broadcast)
        broadcast
      } catch {
        case thrown: Throwable =>
          val failure = if (NonFatal(thrown)) thrown else QueryAccess.carrying(thrown)
          promise.tryFailure(failure)
          throw failure
      }
    }

  private def collectBlocks(): ByteArrays.Packed = {
    val written = StageWriter.run(this) { writer =>
      writer.measured(metrics)(
        PartitioningWriter.write(writer.child(child), SinglePartition, Nil, writer))
    }
    val blocks = ColumnBlocks.collect(written)
    val (rows, bytes) = (metrics("writtenRows").value, metrics("dataSize").value)
    val maxRows = mode match {
      case HashedRelationBroadcastMode(keys, _) if keys.map(_.dataType) != Seq(LongType) =>
        (BytesToBytesMap.MAX_CAPACITY / 1.5).toLong
      case _ => 512000000L
    }
    if (rows >= maxRows) throw QueryAccess.tooManyRowsToBroadcast(maxRows, rows)
    val maxBytes = Shim.maxBroadcastBytes(conf)
    if (bytes >= maxBytes) throw QueryAccess.tooManyBytesToBroadcast(maxBytes, bytes)
    blocks
  }

  override protected def doPrepare(): Unit = relationFuture

  /** Waits for the broadcast as long as Spark would, which has no limit for a side that it shuffles. */
  private[bellows] def blocks: Broadcast[ByteArrays.Packed] = executeQuery {
    val isAdded = collectLeaves().forall(
      _.logicalLink.exists(
        _.exists(_.getTagValue(BellowsBroadcastExchangeExec.AddedByRule).isDefined)))
    try
      relationFuture
        .get(if (isAdded) Long.MaxValue else conf.broadcastTimeout, TimeUnit.SECONDS)
        .asInstanceOf[Broadcast[ByteArrays.Packed]]
    catch {
      case timeout: TimeoutException =>
        Shim.cancel(this, "The broadcast has timed out.")
        throw QueryAccess.broadcastTimedOut(conf.broadcastTimeout, timeout)
    }
  }

  /** A lazy val of the node's own would wait for the blocks under the lock that making them needs. */
  private final class ForSpark {
    lazy val relation: Broadcast[Any] = makeRelation()
  }

  @transient private lazy val forSpark = new ForSpark

  /** The library runs only in tasks, so one decodes the rows. */
  private def makeRelation(): Broadcast[Any] = {
    val (source, decoder, types) =
      (blocks, ColumnBlocks.decoder(output, conf), output.map(_.dataType).toArray)
    val decoded = ShuffleAccess.map(PartitionRDDs.oneEmptyPartition(sparkContext))(_ =>
      ColumnBlocks.asRows(types, decoder(ColumnBlocks.records(source.value))))
    val rows = RDDScanExec(output, decoded, nodeName).executeCollect()
    sparkContext.broadcast(mode.transform(rows.iterator, Some(rows.length.toLong)))
  }

  override def doExecuteBroadcast[T](): Broadcast[T] = forSpark.relation.asInstanceOf[Broadcast[T]]

  override protected def doCanonicalize(): SparkPlan =
    BellowsBroadcastExchangeExec(mode.canonicalized, child.canonicalized)

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

object BellowsBroadcastExchangeExec {

  /** On the logical table or stage that one of our rules, and not Spark, chose to broadcast. */
  private[bellows] val AddedByRule = TreeNodeTag[Unit]("bellows.broadcast")

  private lazy val threads =
    QueryAccess.threadPool(
      "bellows-broadcast",
      SQLConf.get.getConf(StaticSQLConf.BROADCAST_EXCHANGE_MAX_THREAD_THRESHOLD))
}

package dev.bellows.exec

import java.nio.ByteBuffer
import java.util.concurrent.{ConcurrentLinkedQueue, ExecutionException, FutureTask}

import scala.collection.mutable

import org.apache.hadoop.fs.FSDataInputStream
import org.apache.spark.sql.bellows.QueryAccess

/**
 * Reads a file through Hadoop in few, large requests, which run side by side and ahead of their use.
 * It holds the wanted columns of one row group on the heap, as Spark's reader does.
 */
private[exec] final class RemoteFile(open: () => FSDataInputStream, size: Long) {
  import RemoteFile._

  /** A store's stream serves one request at a time. */
  private[this] val idle = new ConcurrentLinkedQueue[FSDataInputStream]
  @volatile private[this] var isClosed = false

  private final class Piece(val start: Long, val end: Long) {
    val task = new FutureTask[Array[Byte]](() => fetch(start, end))

    /** Fetches it on this thread, unless another has begun to. */
    def bytes: Array[Byte] = {
      task.run()
      try task.get()
      catch { case failed: ExecutionException => throw failed.getCause }
    }
  }

  /** The footer and the page indexes, or all of a small file. */
  private[this] val tail = new Piece((size - TailBytes).max(0L), size)
  private[this] var expected = Seq.empty[Piece]

  private def fetch(start: Long, end: Long): Array[Byte] = {
    val (stream, bytes) =
      (Option(idle.poll()).getOrElse(open()), new Array[Byte]((end - start).toInt))
    try stream.readFully(start, bytes)
    finally {
      idle.add(stream)
      if (isClosed) closeIdle()
    }
    bytes
  }

  /** Starts to fetch these ranges, and forgets the earlier ones. */
  def expect(ranges: Seq[(Long, Long)]): Unit = {
    expected.foreach(_.task.cancel(false))
    val merged = mutable.Buffer.empty[(Long, Long)]
    for ((start, whole) <- ranges.sorted; end = whole.min(tail.start) if start < end) {
      if (merged.lastOption.exists(start <= _._2 + MaxGap))
        merged(merged.length - 1) = (merged.last._1, end.max(merged.last._2))
      else merged += ((start, end))
    }
    val pieces = merged.iterator.flatMap { case (start, end) =>
      Iterator
        .iterate(start)(_ + PieceBytes)
        .takeWhile(_ < end)
        .map(at => new Piece(at, end.min(at + PieceBytes)))
    }
    var total = 0L
    expected = pieces.takeWhile { piece =>
      total += piece.end - piece.start
      total <= MaxExpected
    }.toVector
    // Every column's first page is needed before any other.
    val (first, later) =
      expected.partition(piece =>
        ranges.exists(range => piece.start <= range._1 && range._1 < piece.end))
    (first ++ later).foreach(piece => threads.execute(piece.task))
  }

  def read(offset: Long, into: ByteBuffer): Unit = {
    val end = offset + into.remaining
    while (into.hasRemaining) {
      val at = end - into.remaining
      val known = (tail +: expected).find(own => own.start <= at && at < own.end)
      val piece = known.getOrElse(new Piece(at, end))
      into.put(piece.bytes, (at - piece.start).toInt, (piece.end.min(end) - at).toInt)
    }
  }

  private def closeIdle(): Unit =
    Iterator.continually(idle.poll()).takeWhile(_ != null).foreach(_.close())

  def close(): Unit = {
    isClosed = true
    expect(Nil)
    closeIdle()
  }
}

private object RemoteFile {
  private val TailBytes = 512L << 10

  /** A request to an object store takes about as long as this many bytes do. */
  private val MaxGap = 1L << 20
  private val PieceBytes = 8L << 20

  /** Twice Spark's row group. What is beyond is fetched as it is read. */
  private val MaxExpected = 256L << 20

  private lazy val threads =
    QueryAccess.threadPool("bellows-fetch", 4 * Runtime.getRuntime.availableProcessors)
}

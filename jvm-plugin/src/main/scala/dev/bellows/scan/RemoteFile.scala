package dev.bellows.scan

import java.io.EOFException
import java.nio.ByteBuffer
import java.util.concurrent.Future

import scala.collection.mutable

import org.apache.hadoop.fs.FSDataInputStream
import org.apache.hadoop.util.functional.FutureIO
import org.apache.spark.sql.bellows.Shim

/** An open file of a Hadoop file system, or of a table format's own storage layer. */
private[bellows] trait RemoteStream {
  def readFully(offset: Long, into: Array[Byte]): Unit

  /** Starts reading the (start, end) ranges in parallel, if the stream can. */
  def readVectored(ranges: Seq[(Long, Long)]): Option[Seq[Future[ByteBuffer]]] = None

  def close(): Unit
}

private[bellows] final class HadoopStream(stream: FSDataInputStream) extends RemoteStream {
  override def readFully(offset: Long, into: Array[Byte]): Unit = {
    stream.seek(offset)
    stream.readFully(into)
  }

  override def readVectored(ranges: Seq[(Long, Long)]): Option[Seq[Future[ByteBuffer]]] =
    Shim.readVectored(stream, ranges)

  override def close(): Unit = stream.close()
}

/**
 * Reads a remote file with a few large requests. If the stream supports vectored reads, it issues
 * the requests in parallel. Otherwise each is issued when its data is needed. The
 * required columns of one row group are buffered on the heap, as far as the task has memory.
 *
 * All reads go through one stream, so that they all see the same version of the file. A second
 * stream could open a file that has since been replaced, and so could a positioned read on one of
 * Hadoop's checksummed streams.
 *
 * @param reserve
 *   resizes the memory reserved for prefetched data, and returns how many bytes were granted
 */
private[bellows] final class RemoteFile(stream: RemoteStream, size: Long, reserve: Long => Long) {
  import RemoteFile._

  /** The end of the file, which holds the footer and the page indexes, or all of a small file. */
  private[this] val tail = newRequest((size - TailBytes).max(0L), size)
  private[this] var prefetched = Seq.empty[Request]

  private def newRequest(start: Long, end: Long) =
    new Request(start, end, fetch(start, end))

  private def fetch(start: Long, end: Long): ByteBuffer = {
    val bytes = new Array[Byte]((end - start).toInt)
    stream.readFully(start, bytes)
    ByteBuffer.wrap(bytes)
  }

  /** Plans the requests for these (start, end) ranges, and discards the earlier requests. */
  def prefetch(ranges: Seq[(Long, Long)]): Unit = {
    discardPrefetched()
    val requests = planRequests(ranges.map { case (start, end) => (start, end.min(tail.start)) })
    val runningTotals = requests.scanLeft(0L) { case (total, (start, end)) => total + end - start }
    val granted = reserve(runningTotals.last)
    // Keep the requests that fit in the grant. The first running total is 0, and is no request's.
    val affordable = requests.take(runningTotals.count(_ <= granted) - 1)
    if (affordable.nonEmpty) {
      prefetched = stream.readVectored(affordable) match {
        case Some(futures) =>
          affordable.zip(futures).map { case ((start, end), future) =>
            new Request(start, end, FutureIO.awaitFuture(future), () => future.cancel(false): Unit)
          }
        case None => affordable.map((newRequest _).tupled)
      }
    }
  }

  def read(offset: Long, into: ByteBuffer): Unit = {
    val end = offset + into.remaining
    if (end > size) throw new EOFException(s"the file ends at byte $size, before $end")
    while (into.hasRemaining) {
      val position = end - into.remaining
      val request =
        (tail +: prefetched).find(_.contains(position)).getOrElse(newRequest(position, end))
      val bytes = request.bytes.slice()
      into.put(
        bytes
          .limit((request.end.min(end) - request.start).toInt)
          .position((position - request.start).toInt))
    }
  }

  private def discardPrefetched(): Unit = {
    prefetched.foreach(_.cancel())
    prefetched = Nil
    reserve(0): Unit
  }

  def close(): Unit = {
    discardPrefetched()
    stream.close()
  }
}

private object RemoteFile {
  private val TailBytes = 512L << 10

  /**
   * Ranges this close together are merged. One request to an object store takes about as long as
   * transferring this many bytes.
   */
  private val MaxGapBytes = 1L << 20
  private val MaxRequestBytes = 8L << 20

  /** Twice Spark's default row group size. Data beyond this limit is fetched on demand. */
  private val MaxPrefetchBytes = 256L << 20

  /** One read of the bytes from `start` until `end`, which may not have been issued yet. */
  private final class Request(
      val start: Long,
      val end: Long,
      read: => ByteBuffer,
      val cancel: () => Unit = () => ()) {
    lazy val bytes: ByteBuffer = read

    def contains(offset: Long): Boolean = start <= offset && offset < end
  }

  /**
   * Merges ranges that have small gaps between them, and splits the result into requests of at most
   * `MaxRequestBytes`. Returns only the first `MaxPrefetchBytes` of them.
   */
  private def planRequests(ranges: Seq[(Long, Long)]): Seq[(Long, Long)] = {
    val merged = mutable.Buffer.empty[(Long, Long)]
    for ((start, end) <- ranges.sorted if start < end) {
      if (merged.lastOption.exists(start <= _._2 + MaxGapBytes))
        merged(merged.length - 1) = (merged.last._1, end.max(merged.last._2))
      else merged += ((start, end))
    }
    val requests = merged.iterator.flatMap { case (start, end) =>
      Iterator
        .iterate(start)(_ + MaxRequestBytes)
        .takeWhile(_ < end)
        .map(position => (position, end.min(position + MaxRequestBytes)))
    }
    var total = 0L
    requests.takeWhile { case (start, end) =>
      total += end - start
      total <= MaxPrefetchBytes
    }.toVector
  }
}

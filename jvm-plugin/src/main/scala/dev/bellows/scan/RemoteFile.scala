package dev.bellows.scan

import java.io.EOFException
import java.nio.ByteBuffer
import java.security.PrivilegedAction
import java.util.concurrent.{ExecutionException, Future, FutureTask}

import scala.collection.mutable

import org.apache.hadoop.fs.FSDataInputStream
import org.apache.hadoop.ipc.CallerContext
import org.apache.hadoop.security.UserGroupInformation
import org.apache.spark.TaskContext
import org.apache.spark.sql.bellows.{QueryAccess, Shim, TaskAccess}

/**
 * Reads a file through Hadoop in few, large requests, which run ahead of their use. It holds the wanted
 * columns of one row group on the heap, or as much of them as the task has memory for.
 *
 * All reads go through one stream, which keeps to one version of the file. A second stream could open
 * a file that has been replaced since, and so could a positioned read on Hadoop's checksummed streams.
 *
 * @param reserve
 *   resizes the memory reserved for prefetched data, and returns how many bytes were granted
 */
private[scan] final class RemoteFile(stream: FSDataInputStream, size: Long, reserve: Long => Long) {
  import RemoteFile._

  /** The footer and the page indexes, or all of a small file. */
  private[this] val tail = unfetched((size - TailBytes).max(0L), size)
  private[this] var expected = Seq.empty[Piece]

  private def unfetched(start: Long, end: Long) =
    Piece(start, end, new FutureTask[ByteBuffer](() => fetch(start, end)))

  private def fetch(start: Long, end: Long): ByteBuffer = synchronized {
    val bytes = new Array[Byte]((end - start).toInt)
    stream.seek(start)
    stream.readFully(bytes)
    ByteBuffer.wrap(bytes)
  }

  /** Starts to fetch these ranges, and forgets the earlier ones. */
  def prefetch(ranges: Seq[(Long, Long)]): Unit = {
    forget()
    val pieces = inPieces(ranges.map { case (start, end) => (start, end.min(tail.start)) })
    val totals = pieces.scanLeft(0L) { case (total, (start, end)) => total + end - start }
    val granted = reserve(totals.last)
    val wanted = pieces.take(totals.count(_ <= granted) - 1)
    if (wanted.nonEmpty) {
      expected = synchronized(Shim.readVectored(stream, wanted)) match {
        case Some(futures) =>
          wanted.zip(futures).map { case ((start, end), bytes) => Piece(start, end, bytes) }
        case None =>
          // Every column's first page is needed before any other.
          val (first, later) = wanted
            .map((unfetched _).tupled)
            .partition(piece => ranges.exists(range => piece.holds(range._1)))
          inBackground((first ++ later).foreach(_.fetch()))
          first ++ later
      }
    }
  }

  def read(offset: Long, into: ByteBuffer): Unit = {
    val end = offset + into.remaining
    if (end > size) throw new EOFException(s"the file ends at byte $size, before $end")
    while (into.hasRemaining) {
      val at = end - into.remaining
      val piece = (tail +: expected).find(_.holds(at)).getOrElse(unfetched(at, end))
      val bytes = piece.bytes.slice()
      into.put(
        bytes.limit((piece.end.min(end) - piece.start).toInt).position((at - piece.start).toInt))
    }
  }

  private def forget(): Unit = {
    expected.foreach(_.future.cancel(false))
    expected = Nil
    reserve(0): Unit
  }

  def close(): Unit = {
    forget()
    stream.close()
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

  private final case class Piece(start: Long, end: Long, future: Future[ByteBuffer]) {
    def holds(offset: Long): Boolean = start <= offset && offset < end

    /** Fetches it on this thread, unless Hadoop or another thread has begun to. */
    def fetch(): Unit = future match {
      case task: FutureTask[_] => task.run()
      case _ =>
    }

    def bytes: ByteBuffer = {
      fetch()
      try future.get()
      catch { case failed: ExecutionException => throw failed.getCause }
    }
  }

  /** Merges ranges across small gaps, and cuts the first of those bytes into pieces. */
  private def inPieces(ranges: Seq[(Long, Long)]): Seq[(Long, Long)] = {
    val merged = mutable.Buffer.empty[(Long, Long)]
    for ((start, end) <- ranges.sorted if start < end) {
      if (merged.lastOption.exists(start <= _._2 + MaxGap))
        merged(merged.length - 1) = (merged.last._1, end.max(merged.last._2))
      else merged += ((start, end))
    }
    val pieces = merged.iterator.flatMap { case (start, end) =>
      Iterator
        .iterate(start)(_ + PieceBytes)
        .takeWhile(_ < end)
        .map(at => (at, end.min(at + PieceBytes)))
    }
    var total = 0L
    pieces.takeWhile { case (start, end) =>
      total += end - start
      total <= MaxExpected
    }.toVector
  }

  /** Credential providers and audit logs read the task, the user and the caller from the thread. */
  private def inBackground(work: => Unit): Unit = {
    val (task, user, caller) =
      (TaskContext.get(), UserGroupInformation.getCurrentUser, CallerContext.getCurrent)
    val action: PrivilegedAction[Unit] = () => TaskAccess.runAs(task)(work)
    threads.execute { () =>
      CallerContext.setCurrent(caller)
      try user.doAs(action)
      finally CallerContext.setCurrent(null)
    }
  }
}

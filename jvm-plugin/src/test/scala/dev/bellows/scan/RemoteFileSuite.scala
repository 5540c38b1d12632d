package dev.bellows.scan

import java.nio.ByteBuffer

import org.apache.hadoop.fs.{FSDataInputStream, FSInputStream}
import org.scalatest.funsuite.AnyFunSuite

/** Tests how [[RemoteFile]] merges ranges, and limits prefetching to the memory that it gets. */
class RemoteFileSuite extends AnyFunSuite {
  private val MiB = 1L << 20

  /** A fake file that records the ranges read from it. The byte at `offset` is `offset / MiB`. */
  private final class RecordingStream extends FSInputStream {
    private var position = 0L
    @volatile var requests = Vector.empty[(Long, Long)]

    override def seek(to: Long): Unit = position = to
    override def getPos: Long = position
    override def seekToNewSource(to: Long): Boolean = false
    override def read(): Int = fail("reads are of whole ranges")

    override def read(into: Array[Byte], offset: Int, length: Int): Int = {
      requests :+= ((position, position + length))
      for (index <- 0 until length) into(offset + index) = ((position + index) / MiB).toByte
      position += length
      length
    }
  }

  private def byteAt(file: RemoteFile, offset: Long): Byte = {
    val buffer = ByteBuffer.allocate(1)
    file.read(offset, buffer)
    buffer.get(0)
  }

  test("ranges with a small gap between them are fetched as one") {
    val stream = new RecordingStream
    val file = new RemoteFile(new HadoopStream(new FSDataInputStream(stream)), 99 * MiB, identity)
    file.prefetch(Seq((0L, MiB), (2 * MiB, 3 * MiB), (9 * MiB, 10 * MiB)))
    assert(Seq(0L, 2L, 9L).map(mib => byteAt(file, mib * MiB)) == Seq(0, 2, 9))
    assert(stream.requests.sorted == Seq((0L, 3 * MiB), (9 * MiB, 10 * MiB)))
  }

  test("only as much is prefetched as is granted, and closing gives it back") {
    val stream = new RecordingStream
    var reserved = 0L
    def reserve(bytes: Long) = {
      reserved = bytes.min(10 * MiB)
      reserved
    }
    val file = new RemoteFile(new HadoopStream(new FSDataInputStream(stream)), 99 * MiB, reserve)
    file.prefetch(Seq((0L, 40 * MiB)))
    assert(Seq(7L, 30L).map(mib => byteAt(file, mib * MiB)) == Seq(7, 30))
    assert(stream.requests == Seq((0L, 8 * MiB), (30 * MiB, 30 * MiB + 1)))
    assert(reserved == 10 * MiB)
    file.close()
    assert(reserved == 0)
  }
}

package dev.bellows.connectors.iceberg

import org.apache.hadoop.fs.FSDataInputStream
import org.apache.iceberg.io.{DelegatingInputStream, InputFile, IOUtil, RangeReadable}
import org.apache.parquet.io.{DelegatingSeekableInputStream, SeekableInputStream}

import dev.bellows.scan.{HadoopStream, RemoteStream}

/** Adapts the files of Iceberg's `FileIO` to the native reader, and to Spark's Parquet library. */
private[iceberg] object IcebergFiles {
  def remoteStream(file: InputFile): RemoteStream = {
    val stream = file.newStream
    val hadoopStream =
      Some(stream).collect { case wrapper: DelegatingInputStream => wrapper.getDelegate }.collect {
        case hadoop: FSDataInputStream => new HadoopStream(hadoop)
      }
    new RemoteStream {
      override def readFully(offset: Long, into: Array[Byte]): Unit = stream match {
        case ranges: RangeReadable => ranges.readFully(offset, into)
        case _ =>
          stream.seek(offset)
          IOUtil.readFully(stream, into, 0, into.length)
      }

      override def readVectored(ranges: Seq[(Long, Long)]) =
        hadoopStream.flatMap(_.readVectored(ranges))

      override def close(): Unit = stream.close()
    }
  }

  def parquetInput(file: InputFile): org.apache.parquet.io.InputFile =
    new org.apache.parquet.io.InputFile {
      override def getLength: Long = file.getLength

      override def newStream: SeekableInputStream = {
        val stream = file.newStream
        new DelegatingSeekableInputStream(stream) {
          override def getPos: Long = stream.getPos
          override def seek(position: Long): Unit = stream.seek(position)
        }
      }
    }
}

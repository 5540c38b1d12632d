package dev.bellows.runtime

import java.lang.ref.Cleaner
import java.util.WeakHashMap

import scala.collection.mutable

import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.bellows.ByteArrays
import org.apache.spark.sql.catalyst.expressions.Expression

import dev.bellows.jni.NativeLibrary

/** A join's table that an executor builds once for several tasks, and frees with a broadcast. */
private[bellows] sealed trait SharedHashTable extends Serializable {

  /** The library's name for it in this process, if this partition's task shares it. */
  def name(partition: Int): Option[Long]
}

private[bellows] object SharedHashTable {

  /** A broadcast's rows, hashed on some keys. */
  final case class OfBroadcast(blocks: Broadcast[ByteArrays.Packed], keys: Seq[Expression])
      extends SharedHashTable {
    override def name(partition: Int): Option[Long] = Some(nameOf(blocks.value, keys))
  }

  /**
   * The partitions that the pieces of a skewed join repeat. `firstReaders` has, for each task that
   * shares one, the first task that reads it. `lifetime` holds nothing.
   */
  final case class OfRepeats(lifetime: Broadcast[Array[Byte]], firstReaders: Map[Int, Int])
      extends SharedHashTable {
    override def name(partition: Int): Option[Long] =
      firstReaders.get(partition).map(nameOf(lifetime.value, _))
  }

  private lazy val cleaner = Cleaner.create()
  private val names = new WeakHashMap[AnyRef, mutable.Map[Any, Long]]
  private var last = 0L

  private def nameOf(owner: AnyRef, key: Any): Long = synchronized {
    names.computeIfAbsent(owner, _ => mutable.Map.empty).getOrElseUpdate(key, newName(owner))
  }

  private def newName(owner: AnyRef): Long = {
    last += 1
    val name = last
    cleaner.register(owner, () => NativeLibrary.releaseTable(name))
    name
  }
}

package dev.bellows.runtime

import java.lang.ref.Cleaner
import java.util.WeakHashMap

import scala.collection.mutable

import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.bellows.ByteArrays
import org.apache.spark.sql.catalyst.expressions.Expression

import dev.bellows.jni.NativeLibrary

/**
 * Identifies a join hash table that an executor builds once and shares between tasks. The table's
 * lifetime is tied to a broadcast: it is freed when the broadcast's value is garbage collected.
 */
private[bellows] sealed trait SharedHashTable extends Serializable {

  /** The table's id in this process, or `None` if the task for `partition` does not share it. */
  def id(partition: Int): Option[Long]
}

private[bellows] object SharedHashTable {

  /** The hash table of a broadcast join: the broadcast's rows, hashed on `keys`. */
  final case class ForBroadcast(blocks: Broadcast[ByteArrays.Packed], keys: Seq[Expression])
      extends SharedHashTable {
    override def id(partition: Int): Option[Long] = Some(idFor(blocks.value, keys))
  }

  /**
   * The hash tables of a skewed join, in which several tasks read the same build-side partition.
   *
   * @param lifetime
   *   a dummy broadcast, which only determines when the tables are freed
   * @param firstReaders
   *   maps each task that shares a partition to the first task that reads the same partition
   */
  final case class ForSkewedJoin(
      lifetime: Broadcast[Array[Byte]],
      join: Int,
      firstReaders: Map[Int, Int])
      extends SharedHashTable {
    override def id(partition: Int): Option[Long] =
      firstReaders.get(partition).map(reader => idFor(lifetime.value, (join, reader)))
  }

  /** The hash table of a join whose tasks compute its broadcast side. `lifetime` is a dummy too. */
  final case class ForInlinedBroadcast(lifetime: Broadcast[Array[Byte]], join: Int)
      extends SharedHashTable {
    override def id(partition: Int): Option[Long] = Some(idFor(lifetime.value, join))
  }

  private lazy val cleaner = Cleaner.create()

  /** For each broadcast value, the ids of the tables that live as long as it does. */
  private val ids = new WeakHashMap[AnyRef, mutable.Map[Any, Long]]
  private var lastId = 0L

  private def idFor(owner: AnyRef, key: Any): Long = synchronized {
    ids.computeIfAbsent(owner, _ => mutable.Map.empty).getOrElseUpdate(key, newId(owner))
  }

  private def newId(owner: AnyRef): Long = {
    lastId += 1
    val id = lastId
    cleaner.register(owner, () => NativeLibrary.releaseTable(id))
    id
  }
}

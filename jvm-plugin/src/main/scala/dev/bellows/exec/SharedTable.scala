package dev.bellows.exec

import java.lang.ref.Cleaner
import java.util.WeakHashMap

import scala.collection.mutable

import org.apache.spark.broadcast.Broadcast
import org.apache.spark.sql.catalyst.expressions.Expression

import dev.bellows.boundary.NativeLibrary

/** A broadcast's rows, hashed on some keys. An executor builds it once and frees it with the broadcast. */
private[exec] final case class SharedTable(
    blocks: Broadcast[Array[Array[Byte]]],
    keys: Seq[Expression]) {

  /** The library's name for it in this process. */
  def name: Long = SharedTable.name(blocks.value, keys)
}

private[exec] object SharedTable {
  private lazy val cleaner = Cleaner.create()
  private val names = new WeakHashMap[AnyRef, mutable.Map[Seq[Expression], Long]]
  private var last = 0L

  private def name(owner: AnyRef, keys: Seq[Expression]): Long = synchronized {
    names.computeIfAbsent(owner, _ => mutable.Map.empty).getOrElseUpdate(keys, newName(owner))
  }

  private def newName(owner: AnyRef): Long = {
    last += 1
    val name = last
    cleaner.register(owner, () => NativeLibrary.releaseTable(name))
    name
  }
}

package dev.bellows.memory

import scala.collection.mutable

import org.apache.spark.TaskContext

/**
 * What a container can spare beside the heap, in equal shares for the tasks that are running. No
 * request waits: a task that holds more than its share is refused when it next grows, and spills.
 *
 * @param sizeWith
 *   the pool's size, given what it has handed out
 */
private[memory] final class SparePool(sizeWith: Long => Long) extends Pool {
  private[this] val members = mutable.Set.empty[Member]
  private[this] var sharedBytes = 0L

  private def handedOut = sharedBytes + members.iterator.map(_.used).sum
  private def size() = sizeWith(handedOut)
  private def isFree(bytes: Long, limit: Long) = bytes <= limit - handedOut

  override val shared: Budget = new Budget {
    override def acquire(bytes: Long): Boolean = SparePool.this.synchronized {
      val limit = size()
      val granted = isFree(bytes, limit) && bytes <= limit / 2 - sharedBytes
      if (granted) sharedBytes += bytes
      granted
    }

    override def release(bytes: Long): Unit = SparePool.this.synchronized(sharedBytes -= bytes)
  }

  override def open(context: TaskContext, spill: () => Boolean): TaskBudget = synchronized {
    val member = new Member(context.taskAttemptId(), spill)
    members += member
    member
  }

  private final class Member(val task: Long, val spill: () => Boolean) extends TaskBudget {
    var used = 0L

    private def ofTask = SparePool.this.synchronized(members.filter(_.task == task).toList)

    private def take(bytes: Long) = SparePool.this.synchronized {
      val limit = size()
      val share = (limit - sharedBytes) / members.map(_.task).size.max(1)
      val granted = isFree(bytes, limit) && bytes <= share - ofTask.map(_.used).sum
      if (granted) used += bytes
      granted
    }

    override def acquire(bytes: Long): Boolean =
      take(bytes) || (ofTask.exists(other => other.used > used && other.spill()) && acquire(bytes))

    override def release(bytes: Long): Unit = SparePool.this.synchronized(used -= bytes)

    override def close(): Unit = SparePool.this.synchronized(members -= this)
  }
}

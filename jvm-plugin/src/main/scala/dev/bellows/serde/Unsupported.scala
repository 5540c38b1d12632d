package dev.bellows.serde

import scala.util.control.NoStackTrace

/** Thrown when an operator must fall back to Spark. Users see the message as the reason. */
final class Unsupported(reason: String) extends RuntimeException(reason) with NoStackTrace

object Unsupported {
  def apply(reason: String): Nothing = throw new Unsupported(reason)

  def when(condition: Boolean, reason: => String): Unit = if (condition) apply(reason)
}

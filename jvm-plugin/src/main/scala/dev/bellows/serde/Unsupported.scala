package dev.bellows.serde

import scala.util.control.NoStackTrace

/** Says why an operator stays on Spark. Users see the reason. */
final class Unsupported(reason: String) extends RuntimeException(reason) with NoStackTrace

object Unsupported {
  def apply(reason: String): Nothing = throw new Unsupported(reason)

  def when(condition: Boolean, reason: => String): Unit = if (condition) apply(reason)
}

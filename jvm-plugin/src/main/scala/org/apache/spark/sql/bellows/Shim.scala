package org.apache.spark.sql.bellows

/**
 * What differs between Spark lines. Each trait has one form for the lines since its own, and one for
 * those before, in which a type that Spark lacks has no instance.
 */
object Shim extends Shim40 with Shim41 with Shim43 {

  /** `Option.when`, which Scala 2.12 lacks. */
  def when[T](holds: Boolean)(value: => T): Option[T] = if (holds) Some(value) else None
}

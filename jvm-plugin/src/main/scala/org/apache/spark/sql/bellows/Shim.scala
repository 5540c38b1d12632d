package org.apache.spark.sql.bellows

/**
 * Hides the differences between Spark versions.
 *
 * Each trait `ShimXY` has two implementations, of which the build picks one: `src/main/since-X.Y`
 * for Spark X.Y and later, and `src/main/before-X.Y` for earlier versions. The `since` files
 * document the members. Where an earlier version lacks a type, the `before` file substitutes a type
 * that has no instances, so that patterns on it compile and never match.
 */
object Shim extends Shim40 with Shim41 with Shim43 {

  /** `Option.when`, which Scala 2.12 lacks. */
  def when[T](condition: Boolean)(value: => T): Option[T] = if (condition) Some(value) else None
}

package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions.{Expression, Literal, UnsafeProjection}
import org.apache.spark.sql.types.DataType

/**
 * Spark's expression for one call of a plan, over a row of the arguments that are not literals.
 *
 * @param passed
 *   the place of each of those among all the call's arguments, and its type
 */
final case class SparkCall(expression: Expression, passed: Seq[(Int, DataType)]) {

  /** Spark's generated code for it. The row that it yields ends with the outcome for a value. */
  def compile(partition: Int): UnsafeProjection = {
    val projection =
      UnsafeProjection.create(Seq(expression.freshCopyIfContainsStatefulExpression(), Literal(0)))
    projection.initialize(partition)
    projection
  }
}

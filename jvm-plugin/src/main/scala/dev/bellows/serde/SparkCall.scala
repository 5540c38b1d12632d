package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions.{Expression, Literal, UnsafeProjection}
import org.apache.spark.sql.types.DataType

/**
 * The Catalyst expression for one call in a native plan, which Spark evaluates for a callback or to
 * reproduce an error. The expression reads a row that holds the call's non-literal arguments.
 *
 * @param passedArgs
 *   for each field of that row, its position among all of the call's arguments, and its type
 */
final case class SparkCall(expression: Expression, passedArgs: Seq[(Int, DataType)]) {

  /**
   * Compiles the expression with Spark's code generator. The output row has two fields: the result,
   * and the outcome code 0, which tells the native library that the call succeeded.
   */
  def compile(partition: Int): UnsafeProjection = {
    val projection =
      UnsafeProjection.create(Seq(expression.freshCopyIfContainsStatefulExpression(), Literal(0)))
    projection.initialize(partition)
    projection
  }
}

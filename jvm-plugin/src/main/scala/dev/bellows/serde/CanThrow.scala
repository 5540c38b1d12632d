package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.catalyst.ColumnSelection
import dev.bellows.jni.NativeLibrary
import dev.bellows.proto

/** Asks the native library whether expressions can throw, which its function descriptors record. */
private[bellows] object CanThrow {

  /**
   * Returns false only if the native library supports all of `expressions` and knows that none of
   * them can throw.
   */
  def apply(expressions: Seq[Expression], conf: SQLConf): Boolean = {
    val computed = expressions.filter {
      case _: Attribute | Alias(_: Attribute | _: Literal, _) => false
      case _ => true
    }
    try
      computed.nonEmpty && {
        val answer = askLibrary(computed, AttributeSet(computed).toSeq, conf)
        answer.hasRefusal || answer.getCanFailList.contains(true)
      }
    catch { case _: Unsupported => true }
  }

  /**
   * Like [[apply]], for the expressions of an operator that is being serialised over the input
   * `columns`. Returns false if the native library rejects them, because validating the whole
   * operator then gives a more useful fallback reason.
   */
  def inOperator(expressions: Seq[Expression], columns: Seq[Attribute], conf: SQLConf): Boolean =
    !ColumnSelection.areColumns(expressions) &&
      askLibrary(expressions, columns, conf).getCanFailList.contains(true)

  private def askLibrary(
      expressions: Seq[Expression],
      columns: Seq[Attribute],
      conf: SQLConf): proto.Verdict = {
    val plan = new PlanBuilder(conf, subqueriesHaveRun = false)
    plan.project(plan.input(columns), expressions, Nil)
    NativeLibrary.validate(plan.bytes)
  }
}

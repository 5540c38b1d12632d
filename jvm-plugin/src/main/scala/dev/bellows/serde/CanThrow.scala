package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.catalyst.ColumnSelection
import dev.bellows.jni.NativeLibrary
import dev.bellows.proto

/** Asks the native library whether expressions can throw. Its function descriptors say which can. */
private[bellows] object CanThrow {

  /** False only if the library can run all of `expressions`, and knows that none of them throws. */
  def apply(expressions: Seq[Expression], conf: SQLConf): Boolean = {
    val computed = expressions.filter {
      case _: Attribute | Alias(_: Attribute | _: Literal, _) => false
      case _ => true
    }
    try
      computed.nonEmpty && {
        val known = verdict(computed, AttributeSet(computed).toSeq, conf)
        known.hasRefusal || known.getCanFailList.contains(true)
      }
    catch { case _: Unsupported => true }
  }

  /**
   * The same for expressions of an operator that is being written over the input `columns`. If the
   * library cannot run them, validating that operator gives the better reason, so this is false.
   */
  def over(expressions: Seq[Expression], columns: Seq[Attribute], conf: SQLConf): Boolean =
    !ColumnSelection.areColumns(expressions) &&
      verdict(expressions, columns, conf).getCanFailList.contains(true)

  private def verdict(
      expressions: Seq[Expression],
      columns: Seq[Attribute],
      conf: SQLConf): proto.Verdict = {
    val plan = new PlanBuilder(conf, subqueriesHaveRun = false)
    plan.project(plan.input(columns), expressions, Nil)
    NativeLibrary.validate(plan.bytes)
  }
}

package dev.bellows.planner

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.python.EvalPythonExec
import org.apache.spark.sql.types.BinaryType

import dev.bellows.exec.{ArrowUdfs, BellowsStowExec, BellowsUnstowExec}
import dev.bellows.plan.{DryWriter, ExprWriter, Unsupported}

/**
 * Gives Spark's node for Python functions only their arguments, and stays native around it.
 * {{{
 *   EvalPython(f(a + 1)) <- native(a, b)  =>  Unstow(a, b) <- EvalPython(f(x)) <- Stow(a + 1 AS x)
 * }}}
 * Under a limit Spark's node stays as it is, as a batch would wait for more of Python than Spark does.
 */
private[planner] object PythonCalls {
  def apply(python: EvalPythonExec, isLimited: Boolean): SparkPlan = {
    Conversion.decline(python, "Spark calls Python")
    if (!Gains.isNative(python.child)) python
    else {
      // Given batches of ours, Spark would send them on at whatever size they have.
      def overRows(node: SparkPlan) = node.mapChildren(FixTransitions.asRows)
      try {
        Unsupported.when(isLimited, "it is under a limit")
        python.resultAttrs.foreach(column => ExprWriter.typeOf(column.dataType))
        val called = overArguments(python)
        BellowsUnstowExec(
          python.child.output,
          python.resultAttrs.length,
          ArrowUdfs.overBatches(called).getOrElse(overRows(called)))
      } catch { case _: Unsupported => overRows(python) }
    }
  }

  private def overArguments(python: EvalPythonExec): SparkPlan = {
    val arguments = mutable.Buffer.empty[Alias]
    def bound(part: Expression): Expression = part match {
      case _: PythonUDF | _: NamedArgumentExpression => part.mapChildren(bound)
      case _ =>
        val known = arguments.find(_.child.semanticEquals(part))
        known.getOrElse((arguments += Alias(part, "argument")()).last).toAttribute
    }
    val called = python.mapExpressions {
      case call: PythonUDF => bound(call)
      case result => result
    }
    val stow =
      BellowsStowExec(AttributeReference("blocks", BinaryType)(), arguments.toList, python.child)
    val writer = new DryWriter(python.conf)
    stow.write(writer)
    writer.validate()
    called.withNewChildren(Seq(stow))
  }
}

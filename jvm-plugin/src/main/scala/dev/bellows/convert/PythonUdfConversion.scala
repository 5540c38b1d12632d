package dev.bellows.convert

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.python.EvalPythonExec
import org.apache.spark.sql.types.BinaryType

import dev.bellows.execution.{ArrowUdfs, BellowsPackColumnsExec, BellowsUnpackColumnsExec}
import dev.bellows.serde.{ExpressionWriter, StandaloneWriter, Unsupported}

/**
 * Gives Spark's node for Python functions only their arguments, and stays native around it.
 * {{{
 *   EvalPython(f(a + 1)) <- native(a, b)  =>  UnpackColumns(a, b) <- EvalPython(f(x)) <- PackColumns(a + 1 AS x)
 * }}}
 * Under a limit Spark's node stays as it is, as a batch would wait for more of Python than Spark does.
 */
private[convert] object PythonUdfConversion {
  def apply(python: EvalPythonExec, isLimited: Boolean): SparkPlan = {
    FallbackReason.set(python, "Spark calls Python")
    if (!ConversionCost.isNative(python.child)) python
    else {
      // Given batches of ours, Spark would send them on at whatever size they have.
      def overRows(node: SparkPlan) = node.mapChildren(FixTransitions.asRows)
      try {
        Unsupported.when(isLimited, "it is under a limit")
        python.resultAttrs.foreach(column => ExpressionWriter.typeOf(column.dataType))
        val called = overArguments(python)
        BellowsUnpackColumnsExec(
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
    val pack =
      BellowsPackColumnsExec(
        AttributeReference("blocks", BinaryType)(),
        arguments.toList,
        python.child)
    val writer = new StandaloneWriter(python.conf)
    pack.write(writer)
    writer.validate()
    called.withNewChildren(Seq(pack))
  }
}

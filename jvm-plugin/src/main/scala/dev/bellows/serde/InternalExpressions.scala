package dev.bellows.serde

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.{
  ImperativeAggregate,
  TypedImperativeAggregate
}
import org.apache.spark.sql.catalyst.expressions.codegen.{CodegenContext, CodegenFallback, ExprCode}
import org.apache.spark.sql.types.{BinaryType, DataType}

// Steps of Spark's operators as expressions, so that they can be calls in a native plan.

/** The result of an imperative aggregate function, from the columns of its buffer. */
private[serde] final case class AggregateResult(
    function: ImperativeAggregate,
    children: Seq[Expression])
    extends Expression
    with CodegenFallback {
  override def dataType: DataType = function.dataType
  override def nullable: Boolean = true

  override def eval(input: InternalRow): Any = function match {
    case typed: TypedImperativeAggregate[t] =>
      typed.eval(typed.deserialize(children.head.eval(input).asInstanceOf[Array[Byte]]))
    case _ => function.eval(InternalRow.fromSeq(children.map(_.eval(input))))
  }

  override protected def withNewChildrenInternal(buffer: IndexedSeq[Expression]): Expression =
    copy(children = buffer)
}

/** The one row that `json_tuple` yields. */
private[serde] final case class JsonTupleRow(children: Seq[Expression])
    extends Expression
    with CodegenFallback {
  @transient private lazy val generator = JsonTuple(children)

  override def dataType: DataType = generator.elementSchema
  override def nullable: Boolean = false
  override def eval(input: InternalRow): Any =
    generator.eval(input).asInstanceOf[Iterable[InternalRow]].head

  override protected def withNewChildrenInternal(args: IndexedSeq[Expression]): Expression = copy(
    args)
}

/** A nested or opaque value as the library holds it, which always has a kernel. */
private[serde] final case class BytesOf(child: Expression)
    extends UnaryExpression
    with Unevaluable {
  override def dataType: DataType = BinaryType
  override protected def withNewChildInternal(value: Expression): Expression = copy(value)
}

/**
 * The index of `element_at`. Spark's bounds check lets the least integer through, and the arrays of
 * a callback have no check of their own to raise this.
 */
private[serde] final case class ElementIndex(child: Expression) extends UnaryExpression {
  override def dataType: DataType = child.dataType

  override protected def nullSafeEval(index: Any): Any =
    if (index == Int.MinValue) throw new ArrayIndexOutOfBoundsException(Int.MinValue) else index

  override protected def doGenCode(context: CodegenContext, result: ExprCode): ExprCode =
    nullSafeCodeGen(
      context,
      result,
      index => s"""if ($index == Integer.MIN_VALUE) {
                  |  throw new ArrayIndexOutOfBoundsException($index);
                  |}
                  |${result.value} = $index;""".stripMargin
    )

  override protected def withNewChildInternal(index: Expression): Expression = copy(index)
}

/** A call that Spark would interpret. Its generated code can raise another error, as `sequence` does. */
private[serde] final case class Interpreted(child: Expression)
    extends UnaryExpression
    with CodegenFallback {
  override def dataType: DataType = child.dataType
  override def eval(input: InternalRow): Any = child.eval(input)
  override protected def withNewChildInternal(call: Expression): Expression = copy(call)
}

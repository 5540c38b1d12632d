package dev.bellows.serde

import scala.collection.mutable
import scala.util.Try

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.codegen.{CodegenContext, CodegenFallback}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.DataType

import dev.bellows.proto

/** Writes one operator's expressions as a flat list, in which equal ones are one entry. */
private[bellows] final class ExpressionWriter(
    columns: Seq[Attribute],
    operator: proto.Operator.Builder,
    subqueriesHaveRun: Boolean) {
  import ExpressionWriter._

  private[this] val ordinals = columns.map(_.exprId).zipWithIndex.reverse.toMap
  private[this] val leaves = mutable.HashMap.empty[proto.Expr, Int]

  /**
   * Numeric literals, of which an `IN` list can have thousands. Hashing a protobuf message is slow. The
   * keys are Java lists, as Java's `equals` tells `0.0` from `-0.0` and Scala's does not.
   */
  private[this] val numbers = mutable.HashMap.empty[java.util.List[AnyRef], Int]
  private[this] val types = mutable.HashMap.empty[DataType, proto.DataType]

  /** The plan does not hold all that Spark's expression does, so equal entries can be two calls. */
  private[this] val written = mutable.HashMap.empty[proto.Expr, List[(Expression, Int)]]

  /** Spark's expression for each call, for callbacks and to replay a failure on. */
  val calls: mutable.Map[Int, SparkCall] = mutable.HashMap.empty

  def apply(expression: Expression): Int = root(expression, Scope(Seq(expression)))

  def all(expressions: Seq[Expression], isInterpreted: Boolean = false): java.util.List[Integer] =
    boxed(expressions.map(root(_, Scope(expressions, isInterpreted))))

  /** Marks the written calls that Spark computes once, ahead of `expressions`. */
  def hoistRepeated(expressions: Seq[Expression]): Unit =
    if (subqueriesHaveRun && SQLConf.get.subexpressionEliminationEnabled && written.nonEmpty) {
      val equivalent = new EquivalentExpressions
      expressions.foreach(equivalent.addExprTree(_))
      val entries = written.values.flatten.map { case (call, at) => (call.canonicalized, at) }.toMap
      equivalent.getCommonSubexpressions
        .flatMap(call => entries.get(call.canonicalized))
        .foreach(operator.addHoisted)
    }

  private def root(expression: Expression, scope: Scope): Int = {
    val index = write(expression, scope)
    Unsupported.when(expression.exists(raisesAtStart), "a pattern or a time zone is invalid")
    index
  }

  private def write(expression: Expression, scope: Scope): Int = {
    Unsupported.when(scope.depth > MaxDepth, s"an expression is nested more than $MaxDepth deep")
    def of(dataType: DataType) =
      proto.Expr.newBuilder.setType(types.getOrElseUpdate(dataType, typeOf(dataType)))
    def instead(other: Expression) = write(other, scope)
    expression match {
      case _ if CallbackOperands.isTransparent(expression) => instead(expression.children.head)
      case attribute: Attribute =>
        val ordinal =
          ordinals.getOrElse(attribute.exprId, Unsupported(s"$attribute is not an input"))
        leaf(of(columns(ordinal).dataType).setColumn(ordinal))
      case BoundReference(ordinal, dataType, _) => leaf(of(dataType).setColumn(ordinal))
      case Literal(number: Number, dataType) =>
        numbers.getOrElseUpdate(
          java.util.List.of[AnyRef](number, dataType),
          append(of(dataType).setLiteral(ProtoTypes.value(number, dataType)).build))
      case Literal(value, dataType) =>
        leaf(of(dataType).setLiteral(ProtoTypes.value(value, dataType)))
      case variable: NamedLambdaVariable =>
        val call = proto.Call.newBuilder.setName("lambda_variable")
        leaf(of(variable.dataType).setCall(call.putOptions("id", variable.exprId.id.toString)))
      case result if CallbackOperands.isSubqueryResult(result) =>
        // The stand-in is no literal, so that the library assumes nothing of its value.
        if (subqueriesHaveRun) instead(Literal(result.eval(), result.dataType))
        else instead(Coalesce(Seq(Literal(null, result.dataType))))
      case _ =>
        val Functions.Call(name, args, mode, options) = Functions.call(expression).getOrElse {
          Functions.Call(
            Functions.key(expression),
            CallbackOperands.of(expression, scope.roots, scope.isInterpreted))
        }
        val call = proto.Call.newBuilder.setName(name).setMode(mode)
        // A lambda's body and variables are no arguments to Spark.
        call.setHasCallback(
          !expression.isInstanceOf[HigherOrderFunction] || Functions.call(expression).isEmpty)
        call.setNondeterministic(!expression.deterministic)
        options.foreach { case (key, value) => call.putOptions(key, value) }
        if (scope.isInterpreted && expression.isInstanceOf[ArraysZip])
          call.putOptions("interpreted", "true")
        val indices = args.map(write(_, scope.inside(expression)))
        add(
          of(expression.dataType).setCall(call.addAllArgs(boxed(indices))).build,
          expression,
          args.zip(indices),
          scope)
    }
  }

  /** Spark takes an attribute's nullability from the input column that it binds it to. */
  private def isNullable(operand: Expression): Boolean =
    operand.transformUp { case column: Attribute =>
      ordinals.get(column.exprId).fold(column)(own => column.withNullability(columns(own).nullable))
    }.nullable

  private def append(expr: proto.Expr) = operator.addExprs(expr).getExprsCount - 1

  private def leaf(builder: proto.Expr.Builder): Int = {
    val expr = builder.build
    leaves.getOrElseUpdate(expr, append(expr))
  }

  private def add(
      expr: proto.Expr,
      expression: Expression,
      args: Seq[(Expression, Int)],
      scope: Scope): Int = {
    val alike = written.getOrElse(expr, Nil)
    alike
      .collectFirst { case (other, index) if other.semanticEquals(expression) => index }
      .getOrElse {
        val index = append(expr)
        written(expr) = (expression, index) :: alike
        if (subqueriesHaveRun && expr.getCall.getHasCallback) {
          val passed = args.zipWithIndex.collect {
            case ((arg, entry), place) if !operator.getExprs(entry).hasLiteral => (arg, place)
          }
          val bound = CallbackOperands.bind(expression, passed.map(_._1), isNullable)
          calls(index) = SparkCall(
            if (scope.isInterpreted) Interpreted(bound) else bound,
            passed.map { case (arg, place) => (place, arg.dataType) }.toVector)
        }
        index
      }
  }
}

private[bellows] object ExpressionWriter {

  /** The library's own limit, which here keeps the recursion within the planner's stack. */
  private final val MaxDepth = 400

  /** Where an expression stands: among which roots, whether Spark would interpret it, and how deep. */
  private final case class Scope(
      roots: Seq[Expression],
      isInterpreted: Boolean = false,
      depth: Int = 0) {
    def inside(parent: Expression): Scope =
      Scope(roots, isInterpreted || interpretsChildren(parent), depth + 1)
  }

  /** Spark compiles the generator that a `JsonTupleRow` stands for. */
  def interpretsChildren(parent: Expression): Boolean = parent match {
    case _: JsonTupleRow | _: LeafExpression => false
    case _ => parent.isInstanceOf[CodegenFallback]
  }

  /** Spark's generated code prepares these literals with or without a row, before any other error. */
  private def raisesAtStart(call: Expression): Boolean = {
    def withLiteralsOr(standIn: DataType => Expression) = call.mapChildren {
      case literal: Literal => literal
      case other => standIn(other.dataType)
    }
    call match {
      case _: StringRegexExpression | _: UTCTimestamp if call.children.last.isInstanceOf[Literal] =>
        Try(withLiteralsOr(Literal.default).eval()).isFailure
      case _: TimestampFormatterHelper =>
        val bound = withLiteralsOr(BoundReference(0, _, nullable = true))
        Try(bound.genCode(new CodegenContext)).isFailure
      case _ => false
    }
  }

  def typeOf(dataType: DataType): proto.DataType =
    ProtoTypes.of(dataType).getOrElse(Unsupported(s"no native type for ${dataType.catalogString}"))

  def boxed(numbers: Seq[Int]): java.util.List[Integer] =
    java.util.Arrays.asList(numbers.map(Int.box): _*)
}

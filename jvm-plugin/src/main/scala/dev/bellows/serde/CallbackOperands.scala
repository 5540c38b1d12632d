package dev.bellows.serde

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution.{ScalarSubquery => SubqueryResult}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.{ArrayType, DataType, MapType, StructType}

/**
 * Divides an expression that has no native form between Spark and the library.
 * {{{
 *   soundex(udf(upper(a), 3))  =>  soundex(udf(field 0, 3)) in Spark, of upper(a) from the library
 * }}}
 * The library computes operands on every row that reaches the call. That cannot show, as they are
 * deterministic and an error in one is raised only if Spark's code reads it.
 */
private[bellows] object CallbackOperands {
  def isTransparent(expression: Expression): Boolean = expression match {
    case _: Alias | _: TaggingExpression | _: UnaryPositive => true
    case _ => false
  }

  /** Spark merges scalar subqueries over the same input into one that yields a struct. */
  def isSubqueryResult(expression: Expression): Boolean = expression match {
    case GetStructField(struct, _, _) => isSubqueryResult(struct)
    case _ => expression.isInstanceOf[SubqueryResult]
  }

  /**
   * The largest parts of `call` that are wholly native. Also any part that stands twice among
   * `roots`, which Spark would compute once.
   */
  def of(call: Expression, roots: Seq[Expression], isInterpreted: Boolean): Seq[Expression] = {
    def isRepeated(part: Expression) =
      roots.iterator
        .flatMap(_.collect {
          case same if same.getClass == part.getClass && same.semanticEquals(part) => same
        })
        .drop(1)
        .hasNext

    // `to_json` prints such a key with `toString`, which depends on the class that holds it.
    val hasNestedKeys = call.exists(each => hasNestedKey(each.dataType))

    // Under `isWrapped`, whatever can throw must do so inside Spark's code.
    def inside(expression: Expression, bound: Set[ExprId], isWrapped: Boolean): Seq[Expression] =
      expression match {
        case _: PlanExpression[_] => Unsupported(s"no native form for ${expression.nodeName}")
        case _
            if !isWrapped && mayWrapErrors(
              expression,
              isInterpreted || call.exists(ExpressionWriter.interpretsChildren)) =>
          inside(expression, bound, isWrapped = true)
        case lambda: LambdaFunction =>
          part(lambda.function, bound ++ lambda.arguments.map(_.exprId), isWrapped)
        case _ => expression.children.flatMap(part(_, bound, isWrapped))
      }
    def part(expression: Expression, bound: Set[ExprId], isWrapped: Boolean): Seq[Expression] = {
      def isFree = !expression.exists {
        case variable: NamedLambdaVariable => bound(variable.exprId)
        case other =>
          other.isInstanceOf[objects.LambdaVariable] || other
            .isInstanceOf[LambdaFunction] && (other eq expression)
      }
      def canLeave =
        expression.deterministic && ProtoTypes.of(expression.dataType).isDefined && isFree &&
          !(hasNestedKeys && isNested(expression.dataType))
      expression match {
        case _ if expression.foldable || isSubqueryResult(expression) => Nil
        case _: Attribute => Seq(expression)
        case _
            if canLeave && (isNative(expression) || (expression.children.nonEmpty && isRepeated(
              expression))) && !(isWrapped && CanThrow(Seq(expression), SQLConf.get)) =>
          Seq(expression)
        case _ => inside(expression, bound, isWrapped)
      }
    }
    inside(call, Set.empty, isWrapped = false)
  }

  /**
   * Whether a call may catch an argument's error and throw its own. A Scala UDF does only when it is
   * interpreted. Nothing is known of Hive's functions, or of other libraries' expressions.
   */
  private def mayWrapErrors(call: Expression, isInterpreted: => Boolean): Boolean = call match {
    case _: CheckOverflowInTableInsert => true
    case _: ScalaUDF => isInterpreted
    case _ => !Functions.isKnown(call.getClass)
  }

  private def isNested(dataType: DataType): Boolean = dataType match {
    case _: StructType | _: ArrayType | _: MapType => true
    case _ => false
  }

  private def hasNestedKey(dataType: DataType): Boolean = dataType match {
    case MapType(key, value, _) => isNested(key) || hasNestedKey(value)
    case ArrayType(element, _) => hasNestedKey(element)
    case StructType(fields) => fields.exists(field => hasNestedKey(field.dataType))
    case _ => false
  }

  private def isNative(expression: Expression): Boolean = expression match {
    case _: Attribute | _: BoundReference | _: Literal | _: NamedLambdaVariable => true
    case _ if isTransparent(expression) => isNative(expression.children.head)
    case _ =>
      isSubqueryResult(expression) || Functions.call(expression).exists(_.args.forall(isNative))
  }

  /**
   * `call` over a row of `operands`. Spark may need a constant to be one, so those stay. A function
   * such as `to_avro` gives another value for a nullable operand, so each keeps its nullability.
   */
  def bind(
      call: Expression,
      operands: Seq[Expression],
      isNullable: Expression => Boolean): Expression = {
    val fields = new java.util.IdentityHashMap[Expression, Expression]
    for ((operand, field) <- operands.zipWithIndex if !operand.foldable) {
      fields.put(operand, BoundReference(field, operand.dataType, isNullable(operand)))
    }
    def bound(expression: Expression): Expression =
      if (fields.containsKey(expression)) fields.get(expression)
      else if (isSubqueryResult(expression)) Literal(expression.eval(), expression.dataType)
      else expression.mapChildren(bound)
    call.mapChildren(bound).transformUp {
      case at: ElementAt if !Shim.checksLeastIndex && at.left.dataType.isInstanceOf[ArrayType] =>
        at.withNewChildren(Seq(at.left, ElementIndex(at.right)))
    }
  }
}

package dev.bellows.serde

import scala.reflect.{classTag, ClassTag}

import org.apache.spark.sql.catalyst.expressions.{EvalMode, Expression}
import org.apache.spark.sql.catalyst.expressions.objects.{Invoke, StaticInvoke}

import dev.bellows.proto

/**
 * Maps Catalyst's expressions to the library's functions. Which types and arguments a function
 * takes is for the library to say, and it calls back for the others.
 */
private[bellows] object Functions {

  /** `args` must hold every child that is not constant, as Spark may have to evaluate it from them. */
  final case class Call(
      name: String,
      args: Seq[Expression],
      mode: proto.EvalMode = proto.EvalMode.LEGACY,
      options: Map[String, String] = Map.empty)

  /** One entry of the table, for expressions of type `E`. */
  final case class Row[E <: Expression](
      key: String,
      name: String,
      steps: Seq[(E, Call) => Option[Call]]) {
    private def and(step: (E, Call) => Option[Call]) = copy(steps = steps :+ step)

    def taking(args: E => Seq[Expression]): Row[E] =
      and((e, call) => Some(call.copy(args = args(e))))
    def in(mode: E => EvalMode.Value): Row[E] =
      and((e, call) => Some(call.copy(mode = Functions.mode(mode(e)))))
    def raisingIf(raises: E => Boolean): Row[E] = in(e => EvalMode.fromBoolean(raises(e)))
    def having(options: E => Map[String, String]): Row[E] =
      and((e, call) => Some(call.copy(options = call.options ++ options(e))))

    /** For what the library would not be told. */
    def when(holds: E => Boolean): Row[E] = and((e, call) => Some(call).filter(_ => holds(e)))

    def apply(expression: Expression): Option[Call] =
      steps.foldLeft(Option(Call(name, expression.children)))((call, step) =>
        call.flatMap(step(expression.asInstanceOf[E], _)))
  }

  /** Whether an expression's class is Catalyst's or ours. */
  def isKnown(kind: Class[_]): Boolean =
    Seq("org.apache.spark.sql.catalyst.", "dev.bellows.").exists(kind.getName.startsWith)

  private def keyOf(kind: Class[_]) =
    if (isKnown(kind)) kind.getName.split('.').last.stripSuffix("$") else kind.getName

  /** Its class, or the method that it invokes. No native function has such a name. */
  def key(expression: Expression): String = expression match {
    case invoke: StaticInvoke => s"${keyOf(invoke.staticObject)}.${invoke.functionName}"
    case invoke: Invoke =>
      s"${invoke.targetObject.dataType.getClass.getSimpleName.stripSuffix("$")}.${invoke.functionName}"
    case _ => keyOf(expression.getClass)
  }

  private def snakeCase(key: String) =
    key.replaceAll("(?<=[a-z0-9])([A-Z])", "_$1").toLowerCase(java.util.Locale.ROOT)

  /** The function has the class's name, in lower case with underscores, unless it is given one. */
  def row[E <: Expression: ClassTag]: Row[E] = row[E](snakeCase(keyOf(classTag[E].runtimeClass)))
  def row[E <: Expression: ClassTag](name: String): Row[E] =
    Row[E](keyOf(classTag[E].runtimeClass), name, Nil)

  /** By its [[key]], for a call of a method or an expression that some Spark line lacks. */
  def named(key: String, name: String): Row[Expression] = Row(key, name, Nil)

  def mode(mode: EvalMode.Value): proto.EvalMode = proto.EvalMode.valueOf(mode.toString)

  private lazy val byKey: Map[String, Expression => Option[Call]] =
    FunctionTable.rows.map(row => row.key -> ((call: Expression) => row(call))).toMap

  /** None if only Spark can evaluate it. */
  def call(expression: Expression): Option[Call] = byKey
    .get(key(expression))
    .filter(_ => expression.deterministic)
    .flatMap(_(expression))
    .filter(_.args.map(_.dataType).distinct.forall(ProtoTypes.of(_).isDefined))
}

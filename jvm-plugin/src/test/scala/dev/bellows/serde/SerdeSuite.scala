package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions.{AttributeSet, Expression, Literal}
import org.apache.spark.sql.types._

import dev.bellows.{proto, PlanSuite}

/** Tests the serialisation of Catalyst expressions, types and values to the protobuf plan. */
class SerdeSuite extends PlanSuite {

  /** Serialises and validates a projection of `outputs`. Operator 0 is its input. */
  private def serializeProject(outputs: Seq[Expression]): proto.Operator = {
    val plan = new PlanBuilder(conf, subqueriesHaveRun = true)
    plan.project(plan.input(AttributeSet(outputs).toSeq), outputs, Nil)
    plan.validate()
    proto.Plan.parseFrom(plan.bytes).getOperators(1)
  }

  private def callsIn(selectList: String): Seq[String] = {
    val operator = serializeProject(expressions(selectList))
    (0 until operator.getExprsCount).map(operator.getExprs).filter(_.hasCall).map(_.getCall.getName)
  }

  test("a repeated expression is written once, before its users") {
    assert(callsIn("(amount + 1) * day, (amount + 1) - item") == Seq("add", "multiply", "subtract"))
  }

  test("literals are shared only if they are identical") {
    val literals = Seq(Literal(0.0), Literal(-0.0), Literal(1), Literal(1, DateType), Literal(0.0))
    assert(serializeProject(literals).getProject.getOutputsList.toArray.toSeq == Seq(0, 1, 2, 3, 0))
  }

  test("a function without a kernel takes its native arguments from the library") {
    assert(callsIn("soundex(upper(string(id)))") == Seq("cast", "upper", "SoundEx"))
  }

  test("whether an expression can throw depends on its function and its arguments") {
    def canThrow(sql: String) = CanThrow(expressions(sql), conf)
    assert(canThrow("id div amount") && canThrow("id + 1") && canThrow("soundex(string(id))"))
    assert(!canThrow("id div 7") && !canThrow("try_add(id, 1)") && !canThrow("id > 1"))
  }

  test("values survive a round trip through the plan's encoding") {
    val literals = Seq(
      Literal(Long.MinValue),
      Literal(1.5f),
      Literal("naïve"),
      Literal(Decimal("-12345678901234567890.50"), DecimalType(30, 2)),
      Literal(null, DateType))
    for (Literal(value, dataType) <- literals)
      assert(
        ProtoTypes.toCatalystValue(ProtoTypes.toProtoValue(value, dataType), dataType) == value)
  }

  test("a type that is nested too deeply has no native form") {
    def nested(depth: Int) =
      (1 to depth).foldLeft[DataType](IntegerType)((inner, _) => ArrayType(inner))
    assert(
      ProtoTypes.toProtoType(nested(40)).isDefined && ProtoTypes.toProtoType(nested(41)).isEmpty)
  }
}

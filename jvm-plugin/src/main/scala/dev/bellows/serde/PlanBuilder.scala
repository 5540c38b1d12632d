package dev.bellows.serde

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.BinaryType

import dev.bellows.conf.Settings
import dev.bellows.jni.NativeLibrary
import dev.bellows.proto

/** An operator in the plan being built: its index there, and its output columns. */
private[bellows] final case class OperatorRef(index: Int, output: Seq[Attribute])

/** A join's build side whose hash table several tasks can share, and the keys that it is hashed on. */
private[bellows] final case class SharedBuildSide(node: SparkPlan, keys: Seq[Expression])

/**
 * Appends operators to a protobuf `Plan`. Beside the plan it records, by operator index, what only the
 * JVM needs in order to run them.
 *
 * @param subqueriesHaveRun
 *   false while a plan is only validated or displayed, when scalar subqueries have no value yet
 */
private[bellows] class PlanBuilder(val conf: SQLConf, subqueriesHaveRun: Boolean) {
  private[this] val plan = proto.Plan.newBuilder.setDisableJit(!Settings.Jit.isOn(conf))
  private[this] var inputs = 0

  /** Spark's expression for each function call, by the call's index among its operator's expressions. */
  protected val calls: mutable.Buffer[collection.Map[Int, SparkCall]] = mutable.Buffer.empty

  /** The scan or range that each leaf operator reads. */
  val leaves: mutable.Map[Int, SparkPlan] = mutable.Map.empty

  val sharedBuildSides: mutable.Map[Int, SharedBuildSide] = mutable.Map.empty

  /** For each aggregate function that is a sum: the addition that throws Spark's overflow error. */
  val sumAdditions: mutable.Map[Int, Seq[Option[Expression]]] = mutable.Map.empty

  def size: Int = plan.getOperatorsCount

  def bytes: Array[Byte] = plan.build.toByteArray

  /** Throws [[Unsupported]], with the library's reason, unless the library can run the plan so far. */
  def validate(): Unit = {
    val verdict = NativeLibrary.validate(bytes)
    Unsupported.when(verdict.hasRefusal, verdict.getRefusal)
  }

  /** Adds an operator, whose expressions are over `columns` or else its children's columns. */
  def add(children: Seq[OperatorRef], output: Seq[Attribute], columns: Seq[Attribute] = null)(
      fill: (proto.Operator.Builder, ExpressionWriter) => Any): OperatorRef = {
    val operator =
      proto.Operator.newBuilder.addAllChildren(ExpressionWriter.boxed(children.map(_.index)))
    val exprs = new ExpressionWriter(
      Option(columns).getOrElse(children.flatMap(_.output)),
      operator,
      subqueriesHaveRun)
    fill(operator, exprs)
    plan.addOperators(operator)
    calls += exprs.calls
    OperatorRef(size - 1, output)
  }

  /** Tells an operator, if it is a sort, which of its rows are wanted. */
  def limitRanks(sort: OperatorRef, ranks: proto.Ranks.Builder): Unit = {
    val operator = plan.getOperators(sort.index)
    if (operator.hasSort) {
      val limited = operator.getSort.toBuilder.setRanks(ranks)
      plan.setOperators(sort.index, operator.toBuilder.setSort(limited))
    }
  }

  /** The host's next input. */
  def input(output: Seq[Attribute]): OperatorRef = add(Nil, output) { (operator, _) =>
    val input = proto.Input.newBuilder.setIndex(inputs)
    output.foreach(column => input.addTypes(ExpressionWriter.typeOf(column.dataType)))
    inputs += 1
    operator.setInput(input)
  }

  /** The rows in the host's next input, which is of blocks. */
  def decoded(output: Seq[Attribute]): OperatorRef =
    add(Seq(input(Seq(AttributeReference("block", BinaryType)()))), output) { (operator, _) =>
      val decode = proto.Decode.newBuilder
      output.foreach(column => decode.addTypes(ExpressionWriter.typeOf(column.dataType)))
      operator.setDecode(decode)
    }

  def project(
      child: OperatorRef,
      expressions: Seq[Expression],
      output: Seq[Attribute],
      isInterpreted: Boolean = false): OperatorRef =
    add(Seq(child), output) { (operator, exprs) =>
      operator.setProject(
        proto.Project.newBuilder.addAllOutputs(exprs.all(expressions, isInterpreted)))
    }

  /** Some of the child's columns, by position. */
  def select(child: OperatorRef, ordinals: Seq[Int], output: Seq[Attribute]): OperatorRef =
    if (ordinals == child.output.indices) child.copy(output = output)
    else project(child, ordinals.map(column(child, _)), output)

  def column(child: OperatorRef, ordinal: Int): Expression =
    BoundReference(ordinal, child.output(ordinal).dataType, nullable = true)

  /** The child with a column added for each key that is not one already, and the keys' columns. */
  def withKeys(
      child: OperatorRef,
      keys: Seq[Expression],
      isInterpreted: Boolean = false): (OperatorRef, Seq[Int]) = {
    val own = child.output.map(_.exprId)
    val computed = keys.filterNot(_.isInstanceOf[Attribute]).distinct
    val ordinals = keys.map {
      case attribute: Attribute => own.indexOf(attribute.exprId)
      case key => own.length + computed.indexOf(key)
    }
    val added = computed.map(key => AttributeReference("key", key.dataType)())
    val kept = child.output.indices.map(column(child, _))
    (
      if (computed.isEmpty) child
      else project(child, kept ++ computed, child.output ++ added, isInterpreted),
      ordinals)
  }

}

package dev.bellows.plan

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution.{FileSourceScanExec, RangeExec, SparkPlan}
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types.BinaryType

import dev.bellows.Settings
import dev.bellows.boundary.SparkCall
import dev.bellows.proto
import dev.bellows.rules.Picked

/** An operator that has been written, and its columns. */
private[bellows] final case class Written(index: Int, output: Seq[Attribute])

/**
 * Writes a run of native operators as one `Plan`. Subclasses say where its data comes from: nowhere
 * when a plan is only checked or shown, and RDDs when it is run.
 */
private[bellows] abstract class PlanWriter(val conf: SQLConf, subqueriesHaveRun: Boolean) {
  private[this] val plan = proto.Plan.newBuilder.setDisableJit(!Settings.Jit.isOn(conf))
  private[this] var inputs = 0

  /** By operator and then by index: Spark's expression for each call. */
  protected val calls: mutable.Buffer[collection.Map[Int, SparkCall]] = mutable.Buffer.empty

  /** A child of the operator being written, fused if it can be. */
  def child(node: SparkPlan): Written

  /** A broadcast child, and what to call with the index of the join that hashes it on these keys. */
  def broadcast(node: SparkPlan, keys: Seq[Expression]): (Written, Int => Unit)

  /** Notes that tasks which read the same part of `build` can share the table of the join at `join`. */
  def shares(join: Int, build: SparkPlan): Unit

  /** Two children, with a partition for each pair of theirs. */
  def crossed(left: SparkPlan, right: SparkPlan): (Written, Written)

  /** Whatever `write` yields on each partition, in one partition. */
  def gathered(write: PlanWriter => Written): Written

  /** The partitions of whatever `first` yields, and then those of `second`. */
  def concatenated(first: PlanWriter => Written, second: PlanWriter => Written): Written

  /** Notes what the leaf at `operator` reads. */
  def reads(operator: Int, range: RangeExec): Unit
  def reads(operator: Int, scan: FileSourceScanExec): Unit

  /** Notes what raises Spark's error when a function of the aggregate at `operator` overflows. */
  def overflows(operator: Int, adds: Seq[Option[Expression]]): Unit

  def size: Int = plan.getOperatorsCount

  def bytes: Array[Byte] = plan.build.toByteArray

  /** Adds an operator, whose expressions are over `columns` or else its children's columns. */
  def add(children: Seq[Written], output: Seq[Attribute], columns: Seq[Attribute] = null)(
      fill: (proto.Operator.Builder, ExprWriter) => Any): Written = {
    val operator = proto.Operator.newBuilder.addAllChildren(ExprWriter.boxed(children.map(_.index)))
    val exprs = new ExprWriter(
      Option(columns).getOrElse(children.flatMap(_.output)),
      operator,
      subqueriesHaveRun)
    fill(operator, exprs)
    plan.addOperators(operator)
    calls += exprs.calls
    Written(size - 1, output)
  }

  /** Tells an operator, if it is a sort, which of its rows are wanted. */
  def limitRanks(sort: Written, ranks: proto.Ranks.Builder): Unit = {
    val operator = plan.getOperators(sort.index)
    if (operator.hasSort) {
      val limited = operator.getSort.toBuilder.setRanks(ranks)
      plan.setOperators(sort.index, operator.toBuilder.setSort(limited))
    }
  }

  /** The host's next input. */
  def input(output: Seq[Attribute]): Written = add(Nil, output) { (operator, _) =>
    val input = proto.Input.newBuilder.setIndex(inputs)
    output.foreach(column => input.addTypes(ExprWriter.typeOf(column.dataType)))
    inputs += 1
    operator.setInput(input)
  }

  /** The rows in the host's next input, which is of blocks. */
  def decoded(output: Seq[Attribute]): Written =
    add(Seq(input(Seq(AttributeReference("block", BinaryType)()))), output) { (operator, _) =>
      val decode = proto.Decode.newBuilder
      output.foreach(column => decode.addTypes(ExprWriter.typeOf(column.dataType)))
      operator.setDecode(decode)
    }

  def project(
      child: Written,
      expressions: Seq[Expression],
      output: Seq[Attribute],
      isInterpreted: Boolean = false): Written =
    add(Seq(child), output) { (operator, exprs) =>
      operator.setProject(
        proto.Project.newBuilder.addAllOutputs(exprs.all(expressions, isInterpreted)))
    }

  /** Some of the child's columns, by position. */
  def select(child: Written, ordinals: Seq[Int], output: Seq[Attribute]): Written =
    if (ordinals == child.output.indices) child.copy(output = output)
    else project(child, ordinals.map(column(child, _)), output)

  def column(child: Written, ordinal: Int): Expression =
    BoundReference(ordinal, child.output(ordinal).dataType, nullable = true)

  /** The child with a column added for each key that is not one already, and the keys' columns. */
  def withKeys(
      child: Written,
      keys: Seq[Expression],
      isInterpreted: Boolean = false): (Written, Seq[Int]) = {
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

  /** Whether the library can raise an error on computing any of these from `columns`. */
  def canFail(expressions: Seq[Expression], columns: Seq[Attribute]): Boolean =
    !Picked.areColumns(expressions) &&
      DryWriter.verdict(expressions, columns, conf).getCanFailList.contains(true)
}

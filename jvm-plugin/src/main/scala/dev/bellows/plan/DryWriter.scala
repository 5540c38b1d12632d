package dev.bellows.plan

import org.apache.spark.sql.catalyst.expressions.{
  Alias,
  Attribute,
  AttributeSet,
  Expression,
  Literal
}
import org.apache.spark.sql.execution.{FileSourceScanExec, RangeExec, SparkPlan}
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.boundary.NativeLibrary
import dev.bellows.proto

/** Writes a plan that reads nothing, with each child as an input. */
private[bellows] class DryWriter(conf: SQLConf)
    extends PlanWriter(conf, subqueriesHaveRun = false) {
  override def child(node: SparkPlan): Written = input(node.output)

  override def broadcast(node: SparkPlan, keys: Seq[Expression]): (Written, Int => Unit) =
    (decoded(node.output), _ => ())

  override def shares(join: Int, build: SparkPlan): Unit = ()

  override def crossed(left: SparkPlan, right: SparkPlan): (Written, Written) =
    (input(left.output), input(right.output))

  override def gathered(write: PlanWriter => Written): Written = write(this)

  override def concatenated(
      first: PlanWriter => Written,
      second: PlanWriter => Written): Written = {
    val apart = new DryWriter(conf)
    first(apart)
    apart.validate()
    second(this)
  }

  override def reads(operator: Int, range: RangeExec): Unit = ()
  override def reads(operator: Int, scan: FileSourceScanExec): Unit = ()
  override def overflows(operator: Int, adds: Seq[Option[Expression]]): Unit = ()

  /** Throws unless the library can run what has been written. */
  def validate(): Unit = {
    val verdict = NativeLibrary.validate(bytes)
    Unsupported.when(verdict.hasRefusal, verdict.getRefusal)
  }
}

private[bellows] object DryWriter {

  /** What the library says of computing these from `columns`. */
  def verdict(
      expressions: Seq[Expression],
      columns: Seq[Attribute],
      conf: SQLConf): proto.Verdict = {
    val writer = new DryWriter(conf)
    writer.project(writer.input(columns), expressions, Nil)
    NativeLibrary.validate(writer.bytes)
  }

  /** False only if the library knows all of these, and knows that none can raise. */
  def mayRaise(expressions: Seq[Expression], conf: SQLConf): Boolean = {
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
}

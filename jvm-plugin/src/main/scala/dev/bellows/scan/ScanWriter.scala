package dev.bellows.scan

import org.apache.spark.sql.bellows.QueryAccess
import org.apache.spark.sql.catalyst.expressions.{And, Attribute, Expression, Literal}
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.catalyst.FilterConjuncts
import dev.bellows.serde.{
  CallbackOperands,
  CanThrow,
  OperatorRef,
  OperatorWriter,
  PlanBuilder,
  Unsupported
}

/** Writes a scan of any format, and decides which of its filters the native reader may apply. */
private[bellows] object ScanWriter {

  /** The three lists of filters that `Scan` in `plan.proto` describes. */
  private final case class Filters(
      all: Seq[Expression],
      pushed: Seq[Expression],
      guarding: Seq[Expression])

  def write(scan: NativeScan, plan: PlanBuilder): OperatorRef = {
    val conjuncts = scan.filters.reduceOption(And).toSeq.flatMap(FilterConjuncts(_))
    def areNative(filters: Seq[Expression]) =
      filters.reduceOption(And).forall(isNative(_, scan.node.output, plan.conf))
    // A filter that only Spark can evaluate might throw, so no later one may drop its rows first.
    val native =
      if (areNative(conjuncts)) conjuncts else conjuncts.takeWhile(filter => areNative(Seq(filter)))
    val pushable = if (scan.pushesDownFilters) conjuncts else Nil
    write(scan, Filters(native, pushable.filter(isPushedDown), guarding(pushable, plan.conf)), plan)
  }

  /** The operator above a scan applies its filters again, so the scan is valid with none of them. */
  def writeUnfiltered(scan: NativeScan, plan: PlanBuilder): OperatorRef =
    write(scan, Filters(Nil, Nil, Nil), plan)

  /** The conjuncts by which Spark may skip data, and that come after a conjunct that can throw. */
  def guarding(conjuncts: Seq[Expression], conf: SQLConf): Seq[Expression] =
    conjuncts
      .dropWhile(filter => isPushedDown(filter) || !CanThrow(Seq(filter), conf))
      .filter(isPushedDown)

  private def write(scan: NativeScan, filters: Filters, plan: PlanBuilder): OperatorRef = {
    val (spec, output) = (scan.describe, scan.node.output)
    val written = plan.add(Nil, output, columns = output) { (operator, exprs) =>
      operator.setScan(
        spec
          .addAllFilters(exprs.all(filters.all))
          .addAllPushedFilters(exprs.all(filters.pushed))
          .addAllGuardingFilters(exprs.all(filters.guarding)))
    }
    plan.leaves(written.index) = scan.node
    written
  }

  /** Before Spark pushes a filter down, it replaces each scalar subquery by its value. */
  private def isPushedDown(filter: Expression): Boolean =
    QueryAccess.isSourceFilter(filter.transformDown {
      case result if CallbackOperands.isSubqueryResult(result) => Literal.default(result.dataType)
    })

  private def isNative(filter: Expression, columns: Seq[Attribute], conf: SQLConf): Boolean =
    try {
      val plan = new PlanBuilder(conf, subqueriesHaveRun = false)
      OperatorWriter.filter(plan.input(columns), filter, plan)
      plan.validate()
      true
    } catch { case _: Unsupported => false }
}

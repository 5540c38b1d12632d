package dev.bellows.convert

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.exchange.BroadcastExchangeExec
import org.apache.spark.sql.execution.python.EvalPythonExec

import dev.bellows.catalyst.InputFileExpressions
import dev.bellows.conf.{ApplicationFallback, Settings}
import dev.bellows.execution.{BellowsExec, BellowsOperatorExec, PythonTransition}
import dev.bellows.optimizer.joins.StageOrderingExec

/**
 * Swaps each operator of a query stage for its native form, from the leaves up.
 * {{{
 *   SortMergeJoin(Sort(a), Sort(b))  =>  BellowsShuffledHashJoin(a, b)
 * }}}
 * A hash join or aggregate loses the order that Spark's had, so a sort is put back wherever a parent
 * requires that order or the user may have asked for it.
 */
private[bellows] object ConvertToNative extends Rule[SparkPlan] {
  override def apply(plan: SparkPlan): SparkPlan = {
    val plain = StageOrderingExec.removeAll(plan)
    if (Settings.isRequested(conf)) whole(plain) else plain
  }

  /** Whatever the settings say. */
  def whole(plan: SparkPlan): SparkPlan = {
    val refusal =
      if (ApplicationFallback.reason.isDefined) ApplicationFallback.reason
      else if (plan.collectLeaves().exists(_.logicalLink.exists(_.isStreaming)))
        Some("a stream's rows must not wait for a batch to fill")
      else if (InputFileExpressions.areUsedIn(plan) && !plan
          .collectLeaves()
          .forall(keepsFileName))
        Some("a batch could mix the rows of input files whose name the query reads")
      else None
    refusal.foreach(reason => plan.foreach(FallbackReason.set(_, reason)))
    if (refusal.isDefined) plan
    else convert(PostponeErrors(PostponeConditions(plan)), StageConsumer())
  }

  /** A native scan's batch is of one file, and has been consumed before the next is read. */
  private def keepsFileName(leaf: SparkPlan) =
    BellowsExec.unwrap(leaf).orElse(OperatorConversion(leaf)).isDefined

  private def convert(node: SparkPlan, consumer: StageConsumer): SparkPlan = node match {
    case _: PythonTransition => node
    case _ =>
      convertPruning(node).mapChildren(child => convert(child, consumer.below(node, child))) match {
        case python: EvalPythonExec => PythonUdfConversion(python, consumer.isLimited)
        case prepared => converted(node, prepared, consumer)
      }
  }

  /** `prepared` is `node` over its converted children. */
  private def converted(node: SparkPlan, prepared: SparkPlan, consumer: StageConsumer): SparkPlan =
    OperatorConversion(prepared, consumer.feedsBatches, consumer.objection(node)) match {
      case Some(native: BellowsOperatorExec) if native.dropsOrder =>
        val unsorted = native.withNewChildren(
          prepared.children.zip(node.requiredChildOrdering).map((withoutSort _).tupled))
        if (consumer.needsOrderOf(node)) sorted(unsorted, node.outputOrdering) else unsorted
      case Some(native) => withOrderedChildren(native)
      case None => withOrderedChildren(withRowUnion(prepared))
    }

  /** Removes the sort that Spark added for `order`, and leaves any other. */
  private def withoutSort(child: SparkPlan, order: Seq[SortOrder]): SparkPlan = child match {
    case native: BellowsOperatorExec if isSortOn(native.original, order) => native.children.head
    case _ if isSortOn(child, order) => child.children.head
    case _ => child
  }

  private def isSortOn(node: SparkPlan, order: Seq[SortOrder]) = node match {
    case sort: SortExec => !sort.global && sort.sortOrder.corresponds(order)(_.semanticEquals(_))
    case _ => false
  }

  private def withOrderedChildren(node: SparkPlan): SparkPlan =
    if (!node.children.exists(_.exists(_.isInstanceOf[BellowsOperatorExec]))) node
    else node.withNewChildren(node.children.zip(node.requiredChildOrdering).map((sorted _).tupled))

  private def sorted(node: SparkPlan, order: Seq[SortOrder]): SparkPlan =
    if (SortOrder.orderingSatisfies(node.outputOrdering, order)) node
    else {
      val sort = SortExec(order, global = false, node)
      OperatorConversion(sort).getOrElse(sort)
    }

  /** Spark's union concatenates batches even when it has promised to zip partitions. */
  private def withRowUnion(node: SparkPlan): SparkPlan = node match {
    case union: UnionExec =>
      union.mapChildren(child =>
        if (ConversionCost.isNative(child)) FixTransitions.asRows(child) else child)
    case _ => node
  }

  /**
   * Without AQE, dynamic pruning's broadcast sits inside a scan's filter, already prepared. It is
   * shared with the join's only if it is native too.
   */
  private def convertPruning(node: SparkPlan): SparkPlan = node match {
    case scan: FileSourceScanExec =>
      scan.transformExpressions {
        case in @ InSubqueryExec(_, subquery: SubqueryBroadcastExec, _, _, _, _) =>
          val native = Some(subquery.child).collect {
            case prepared @ BroadcastExchangeExec(mode, Batches(child)) =>
              val exchange = BroadcastExchangeExec(mode, child)
              val converted = OperatorConversion(exchange)
              FallbackReason.of(exchange).foreach(FallbackReason.set(prepared, _))
              converted
          }
          native.flatten.fold(in)(exchange => in.copy(plan = subquery.copy(child = exchange)))
      }
    case _ => node
  }

  /** The native plan under a prepared transition to rows. */
  private object Batches {
    def unapply(plan: SparkPlan): Option[SparkPlan] = plan match {
      case _: WholeStageCodegenExec | _: InputAdapter | _: ColumnarToRowTransition =>
        unapply(plan.children.head)
      case _ => Some(plan).filter(_.isInstanceOf[BellowsExec])
    }
  }
}

package dev.bellows.analysis

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateFunction
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.analysis.RowPositions.{readsPositions, seesOwnLayout}
import dev.bellows.catalyst.AggregateProperties

/** How much of the order of a node's rows, or of their placement in partitions, is in the answer. */
private[bellows] object Visibility extends Enumeration {

  /** Nothing above the node can see it. */
  val Hidden: Value = Value

  /** Something can see it, but the query asks for none in particular. */
  val Open: Value = Value

  /** Something can see it, and it comes from a sort, repartition or bucketing of the user's. */
  val Requested: Value = Value

  /**
   * The partitioning and ordering that Spark's plan declares must hold. Later queries over a cache rely
   * on them, and so does a join whose other side is repartitioned.
   */
  val Declared: Value = Value

  /** Every row must be in Spark's partition and at Spark's position, as values depend on both. */
  val Exact: Value = Value
}

/**
 * What the rest of a query can observe of one node's output, besides the multiset of its rows. Plan
 * rules and the converter may change whatever is not observed. [[ErrorVisibility]] says the same of
 * errors.
 *
 * @param rowCount
 *   whether an `observe` at or under the node counts the rows that are pulled through it
 * @param isUnderSort
 *   whether Spark may delete a visible sort above, on the strength of this node's ordering
 * @param repartitionKeys
 *   the keys of a visible repartition above, which Spark may delete on the strength of this node's
 *   partitioning
 */
private[bellows] final case class Observed(
    order: Visibility.Value,
    placement: Visibility.Value,
    rowCount: Boolean = false,
    isUnderSort: Boolean = false,
    repartitionKeys: Seq[Expression] = Nil) {
  import Observed._
  import Visibility._

  def isExact: Boolean = order == Exact
  def keepsOrder: Boolean = order >= Requested
  def keepsPlacement: Boolean = placement >= Requested

  /** Whether a join here may be moved, broadcast, filtered or made to wait. */
  def allowsJoinChanges: Boolean = !keepsOrder && !keepsPlacement && !rowCount

  /** What is observed of `child`, given that this is observed of its parent `node`. */
  def below(node: LogicalPlan, child: LogicalPlan): Observed = {
    val isCounted = rowCount && hasObserve(child)
    val needsExactRows = node match {
      // Which rows reach an `observe` depends on where the limit stops each task.
      case _: GlobalLimit | _: LocalLimit if isCounted => true
      case WithCTE(_, definitions) if definitions.exists(_ eq child) =>
        isExact || node.exists(readsPositions)
      case aggregate: Aggregate if aggregate.groupingExpressions.isEmpty => readsPositions(node)
      case _ => isExact || readsPositions(node)
    }
    if (needsExactRows || seesOwnLayout(child)) Observed(Exact, Exact, isCounted)
    else {
      val own = through(node).copy(rowCount = isCounted).withRequestsOf(child)
      if (own.placement == Open && joinsRepartition(node)) own.copy(placement = Declared) else own
    }
  }

  /** The shuffles of one side decide whether AQE keeps the repartition of the other. */
  private def joinsRepartition(node: LogicalPlan): Boolean =
    placement == Requested && node.isInstanceOf[Join] && RequestedLayout.hasRepartitionByKeys(node)

  private def through(node: LogicalPlan): Observed = node match {
    case aggregate: Aggregate =>
      val seesOrder = aggregate.aggregateExpressions.exists(_.exists {
        case function: AggregateFunction => !AggregateProperties.ignoresOrder(function)
        case _ => false
      })
      // An aggregate keeps its input's partitions if they hold whole groups already.
      Observed(
        if (seesOrder) Open else Hidden,
        if (placement == Requested) Open else Hidden,
        repartitionKeys = repartitionKeys)
    case sort: Sort if sort.global => Observed(Hidden, Hidden, isUnderSort = order != Hidden)
    case _: Sort => copy(order = Hidden, isUnderSort = order != Hidden)
    case byKeys: RepartitionByExpression if placement != Hidden =>
      Observed(Hidden, Hidden, repartitionKeys = byKeys.partitionExpressions)
    case ShufflingRepartition() => Observed(Hidden, Hidden)
    case _: Project | _: Filter | _: Join | _: Union | _: Generate | _: Expand
        if node.deterministic || node.expressions.forall(_.deterministic) =>
      this
    // Writes, limits, windows, users' functions and nodes that we do not know can see both.
    case _ => copy(order = Seq(order, Open).max, placement = Seq(placement, Open).max)
  }

  private def withRequestsOf(plan: LogicalPlan): Observed = {
    def of(visibility: Visibility.Value, isRequested: => Boolean) = visibility match {
      case Open | Requested => if (isRequested) Requested else Open
      case other => other
    }
    copy(
      order = of(order, RequestedLayout.hasOrder(plan)),
      placement = of(placement, RequestedLayout.hasPlacement(plan)))
  }
}

private[bellows] object Observed {

  /**
   * What is observed of a whole query. Spark plans a query that it will cache with automatic bucketed
   * scans off, to keep the partitioning for later queries, and gives no other sign of a cache.
   */
  def ofResult(plan: LogicalPlan): Observed = {
    val visibility =
      if (seesOwnLayout(plan)) Visibility.Exact
      else if (SQLConf.get.autoBucketedScanEnabled) Visibility.Open
      else Visibility.Declared
    Observed(visibility, visibility, hasObserve(plan)).withRequestsOf(plan)
  }

  /** Applies `rule` from the root down, at the nodes where `allows` holds. */
  def transformDown(plan: LogicalPlan, visits: LogicalPlan => Boolean)(allows: Observed => Boolean)(
      rule: PartialFunction[LogicalPlan, LogicalPlan]): LogicalPlan =
    transform(plan, visits, guarded(allows, rule), (node, _) => node)

  /** Applies `rule` from the leaves up, at the nodes where `allows` holds. */
  def transformUp(plan: LogicalPlan, visits: LogicalPlan => Boolean)(allows: Observed => Boolean)(
      rule: PartialFunction[LogicalPlan, LogicalPlan]): LogicalPlan =
    transform(plan, visits, (node, _) => node, guarded(allows, rule))

  private type Step = (LogicalPlan, () => Observed) => LogicalPlan

  /** Most rules change nothing in most plans, so the analysis runs only for a node that changes. */
  private def guarded(
      allows: Observed => Boolean,
      rule: PartialFunction[LogicalPlan, LogicalPlan]): Step = (node, observed) => {
    val changed = rule.applyOrElse(node, identity[LogicalPlan])
    if (changed.fastEquals(node) || !allows(observed()) || replacesExact(node, observed(), changed))
      node
    else {
      changed.copyTagsFrom(node)
      changed
    }
  }

  /** A rule can match through a seeded filter or projection, and change what is under it. */
  private def replacesExact(root: LogicalPlan, observed: Observed, changed: LogicalPlan) = {
    def isReplaced(node: LogicalPlan) = !changed.exists(_ eq node)
    def under(node: LogicalPlan, own: Observed): Boolean =
      own.isExact || node.children
        .filter(isReplaced)
        .exists(child => under(child, own.below(node, child)))
    root.exists(readsPositions) && under(root, observed)
  }

  private def transform(
      plan: LogicalPlan,
      visits: LogicalPlan => Boolean,
      before: Step,
      after: Step): LogicalPlan = {
    def walk(node: LogicalPlan, analysis: => Observed): LogicalPlan =
      if (!visits(node)) node
      else {
        lazy val observed = analysis
        val entered = before(node, () => observed)
        after(entered.mapChildren(own => walk(own, observed.below(entered, own))), () => observed)
      }
    walk(plan, ofResult(plan))
  }

  private def hasObserve(plan: LogicalPlan): Boolean = plan.exists {
    case StageLogicalPlan(original) => hasObserve(original)
    case node => node.isInstanceOf[CollectMetrics]
  }
}

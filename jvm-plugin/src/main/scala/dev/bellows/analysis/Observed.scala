package dev.bellows.analysis

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateFunction
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.analysis.RowPositions.{readsPositions, mustBeExactItself}
import dev.bellows.catalyst.AggregateProperties

/**
 * How far a query's result depends on one aspect of a node's layout: the order of its rows, or
 * their placement in partitions. The values go from the weakest constraint to the strongest.
 */
private[bellows] object Visibility extends Enumeration {

  /** No operator above the node can see the layout. */
  val Hidden: Value = Value

  /** An operator above can see the layout, but the query does not ask for a particular one. */
  val Open: Value = Value

  /**
   * An operator above can see the layout, and the user asked for it with a sort, a repartition or a
   * bucketed table.
   */
  val Requested: Value = Value

  /**
   * The partitioning and ordering that Spark's plan declares must hold. Later queries over a cached
   * plan rely on them, and so does a join whose other side is repartitioned.
   */
  val Declared: Value = Value

  /**
   * Every row must be in the same partition and at the same position as in Spark, because a sample,
   * a generated id or a seeded value depends on both.
   */
  val Exact: Value = Value
}

/**
 * What the rest of a query can observe of one node's output, besides which rows it holds. The
 * optimiser rules and the conversion to native operators may change whatever is not observed.
 * [[ErrorVisibility]] answers the same question for errors.
 *
 * @param order
 *   the visibility of the order of the rows within each partition
 * @param placement
 *   the visibility of which partition each row is in
 * @param isRowCountObserved
 *   whether a `Dataset.observe` at or below the node counts the rows that are pulled through it
 * @param isUnderSort
 *   whether there is a visible sort above. Spark may remove that sort as redundant if this node's
 *   output is already ordered.
 * @param repartitionKeys
 *   the keys of a visible repartition above. Spark may remove that repartition as redundant if this
 *   node's output is already partitioned by them.
 */
private[bellows] final case class Observed(
    order: Visibility.Value,
    placement: Visibility.Value,
    isRowCountObserved: Boolean = false,
    isUnderSort: Boolean = false,
    repartitionKeys: Seq[Expression] = Nil) {
  import Observed._
  import Visibility._

  def isExact: Boolean = order == Exact
  def isHidden: Boolean = order == Hidden && placement == Hidden && !isRowCountObserved
  def mustKeepOrder: Boolean = order >= Requested
  def mustKeepPlacement: Boolean = placement >= Requested

  /** Whether a rule may reorder, broadcast, filter, delay or split a join at this node. */
  def allowsJoinChanges: Boolean = !mustKeepOrder && !mustKeepPlacement && !isRowCountObserved

  /** What is observed of `child`, given that `this` is what is observed of its parent `node`. */
  def forChild(node: LogicalPlan, child: LogicalPlan): Observed = {
    val isCounted = isRowCountObserved && hasObserve(child)
    val needsExactRows = node match {
      // Which rows reach an `observe` depends on where the limit stops each task.
      case _: GlobalLimit | _: LocalLimit if isCounted => true
      // A CTE's references are elsewhere in the plan, and any of them may read row positions.
      case WithCTE(_, definitions) if definitions.exists(_ eq child) =>
        isExact || node.exists(readsPositions)
      // A global aggregate's one row is always in the same position, whatever its input's layout.
      case aggregate: Aggregate if aggregate.groupingExpressions.isEmpty => readsPositions(node)
      case _ => isExact || readsPositions(node)
    }
    if (needsExactRows || mustBeExactItself(child)) Observed(Exact, Exact, isCounted)
    else {
      val ofChild = visibleThrough(node).copy(isRowCountObserved = isCounted).withRequestsOf(child)
      if (ofChild.placement == Open && joinsRepartition(node)) ofChild.copy(placement = Declared)
      else ofChild
    }
  }

  /**
   * Whether `node` is a join over a visible repartition by keys. The shuffles on the join's other
   * side decide whether AQE keeps that repartition, so they must not change.
   */
  private def joinsRepartition(node: LogicalPlan): Boolean =
    placement == Requested && node.isInstanceOf[Join] && RequestedLayout.hasRepartitionByKeys(node)

  /** What remains visible of the layout of a node's input, once its rows have passed through it. */
  private def visibleThrough(node: LogicalPlan): Observed = node match {
    case aggregate: Aggregate =>
      val seesOrder = aggregate.aggregateExpressions.exists(_.exists {
        case function: AggregateFunction => !AggregateProperties.ignoresOrder(function)
        case _ => false
      })
      // Spark adds no shuffle if each input partition already holds whole groups, so the input's
      // placement can show through an aggregate.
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
    // Writes, limits, windows, user functions and unknown nodes can see both order and placement.
    case _ => copy(order = Seq(order, Open).max, placement = Seq(placement, Open).max)
  }

  /** Sets each visible aspect to `Requested` if the user asked for it in `plan`, or else `Open`. */
  private def withRequestsOf(plan: LogicalPlan): Observed = {
    def refined(visibility: Visibility.Value, isRequested: => Boolean) = visibility match {
      case Open | Requested => if (isRequested) Requested else Open
      case other => other
    }
    copy(
      order = refined(order, RequestedLayout.hasOrder(plan)),
      placement = refined(placement, RequestedLayout.hasPlacement(plan)))
  }
}

private[bellows] object Observed {

  /**
   * What is observed of a query's result. Spark turns automatic bucketed scans off while it plans a
   * query that it will cache, to keep the partitioning for later queries. Spark gives no other sign
   * of caching, so that setting is used to detect it.
   */
  def ofResult(plan: LogicalPlan): Observed = {
    val visibility =
      if (mustBeExactItself(plan)) Visibility.Exact
      else if (SQLConf.get.autoBucketedScanEnabled) Visibility.Open
      else Visibility.Declared
    Observed(visibility, visibility, hasObserve(plan)).withRequestsOf(plan)
  }

  /**
   * Applies `rule` from the root down.
   *
   * @param visits
   *   whether a subtree is worth entering
   * @param allows
   *   whether the rule may change a node, given what is observed of that node
   */
  def transformDown(plan: LogicalPlan, visits: LogicalPlan => Boolean)(allows: Observed => Boolean)(
      rule: PartialFunction[LogicalPlan, LogicalPlan]): LogicalPlan =
    transform(plan, visits, unlessObserved(allows, rule), (node, _) => node)

  /** Like [[transformDown]], but applies `rule` from the leaves up. */
  def transformUp(plan: LogicalPlan, visits: LogicalPlan => Boolean)(allows: Observed => Boolean)(
      rule: PartialFunction[LogicalPlan, LogicalPlan]): LogicalPlan =
    transform(plan, visits, (node, _) => node, unlessObserved(allows, rule))

  /** Rewrites one node. The second argument computes what is observed of the node, on demand. */
  private type Step = (LogicalPlan, () => Observed) => LogicalPlan

  /**
   * Applies `rule`, and discards its result if the change could be observed. Most rules change
   * nothing in most plans, so the analysis runs only after the rule has changed a node.
   */
  private def unlessObserved(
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

  /**
   * Whether rewriting `root` to `changed` replaces a descendant that must be exact. A rule can
   * match through a filter or projection with a seeded value, and change the nodes below it.
   */
  private def replacesExact(root: LogicalPlan, observed: Observed, changed: LogicalPlan) = {
    def isReplaced(node: LogicalPlan) = !changed.exists(_ eq node)
    def reachesExact(node: LogicalPlan, ofNode: Observed): Boolean =
      ofNode.isExact || node.children
        .filter(isReplaced)
        .exists(child => reachesExact(child, ofNode.forChild(node, child)))
    root.exists(readsPositions) && reachesExact(root, observed)
  }

  private def transform(
      plan: LogicalPlan,
      visits: LogicalPlan => Boolean,
      onEntry: Step,
      onExit: Step): LogicalPlan = {
    def walk(node: LogicalPlan, analysis: => Observed): LogicalPlan =
      if (!visits(node)) node
      else {
        lazy val observed = analysis
        val entered = onEntry(node, () => observed)
        onExit(
          entered.mapChildren(child => walk(child, observed.forChild(entered, child))),
          () => observed)
      }
    walk(plan, ofResult(plan))
  }

  private def hasObserve(plan: LogicalPlan): Boolean = plan.exists {
    case StageLogicalPlan(original) => hasObserve(original)
    case node => node.isInstanceOf[CollectMetrics]
  }
}

package dev.bellows.optimizer.joins

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.Inner
import org.apache.spark.sql.catalyst.plans.logical._

import dev.bellows.catalyst.EqualValues
import dev.bellows.optimizer.stats.{Estimate, Selectivity}

/**
 * A join order, as a binary tree.
 *
 * @param inputs
 *   a bit mask of the inputs in the tree
 * @param sides
 *   the left and right subtrees, or `None` for a single input
 */
private[joins] final case class JoinOrder(
    inputs: Long,
    sides: Option[(JoinOrder, JoinOrder)] = None)

/**
 * The inputs of a run of inner joins and the conditions that connect them. The graph estimates the
 * size of the join of any set of inputs, and builds the plan for a [[JoinOrder]].
 *
 * A set of inputs is a `Long` in which bit `i` stands for `inputs(i)`.
 */
private[joins] final class JoinGraph(
    inputs: IndexedSeq[LogicalPlan],
    estimates: IndexedSeq[Estimate],
    conjuncts: Seq[Expression],
    output: Seq[Attribute]) {
  import JoinGraph._

  private[this] val inputIndices =
    inputs.zipWithIndex.flatMap { case (input, index) => input.output.map(_.exprId -> index) }.toMap

  private def inputIndex(value: Expression): Int = inputIndices(value.references.head.exprId)

  /** The set of inputs whose columns an expression reads. */
  private def inputsOf(value: Expression): Long =
    value.references.foldLeft(0L)((set, column) => set | 1L << inputIndices(column.exprId))

  /** Whether `a = b` can be a join key: each side reads one input, and the inputs differ. */
  private def isKey(a: Expression, b: Expression) =
    isSingleInput(inputsOf(a)) && isSingleInput(inputsOf(b)) && inputsOf(a) != inputsOf(b) &&
      EqualValues.areIdentical(a.dataType)

  /** The sets of values that the conditions make equal. Any two in a set can be a join's keys. */
  private[this] val classes: Array[EquivalenceClass] = conjuncts
    .foldLeft(Seq.empty[Seq[Expression]]) {
      case (sets, EqualTo(a, b)) if isKey(a, b) =>
        val (overlapping, disjoint) =
          sets.partition(_.exists(v => v.semanticEquals(a) || v.semanticEquals(b)))
        disjoint :+ ExpressionSet(overlapping.flatten ++ Seq(a, b)).toSeq
      case (sets, _) => sets
    }
    .map { values =>
      val members = values.sortBy(inputIndex).map { value =>
        Member(value, inputsOf(value), estimates(inputIndex(value)).joinKey(value))
      }
      EquivalenceClass(members, members.map(_.input).reduce(_ | _))
    }
    .toArray

  /** The conjuncts that are not join keys. */
  private[this] val nonKeyConditions: Seq[Condition] = {
    val all = Estimate(1, estimates.map(_.columns).reduce(_ ++ _))
    conjuncts.flatMap {
      case EqualTo(a, b) if isKey(a, b) => None
      case other => Some(Condition(other, inputsOf(other), Selectivity(Seq(other), all)))
    }
  }

  /** Every column of every input. An output column is never dropped, so its mask is all ones. */
  private[this] val columns: Array[Column] = {
    // One entry for each join key, each other condition, and the output: the columns that it reads,
    // and the inputs that must all be joined before it no longer needs them.
    val keyUses = classes.toSeq.flatMap { keyClass =>
      keyClass.members.map(_.value.references -> keyClass.inputs)
    }
    val uses = keyUses ++
      nonKeyConditions.map(condition =>
        condition.predicate.references -> condition.inputs) :+ (AttributeSet(output) -> -1L)
    inputs.flatMap(_.output).toArray.map { column =>
      val neededBy = uses.filter(_._1.contains(column)).foldLeft(0L)(_ | _._2)
      Column(inputsOf(column), estimates(inputIndex(column))(column).width.max(8), neededBy)
    }
  }

  private[this] val rowCounts = mutable.LongMap.empty[Double]
  private[this] val widths = mutable.LongMap.empty[Double]

  def size: Int = inputs.length

  /** Whether two sets of inputs can be joined on at least one key. */
  def shareKey(left: Long, right: Long): Boolean =
    classes.exists(keyClass => (keyClass.inputs & left) != 0 && (keyClass.inputs & right) != 0)

  /**
   * The estimated row count of the join of a set of inputs. The inputs are added in one fixed
   * order, so that the estimate does not depend on the join order.
   */
  def rows(set: Long): Double = rowCounts.getOrElse(
    set, {
      val last = java.lang.Long.highestOneBit(set)
      val rest = set - last
      val lastRows = estimates(java.lang.Long.numberOfTrailingZeros(last)).rows
      // One pair of keys for each class that links `rest` to `last`. On the `rest` side, the member
      // with the fewest distinct values stands for the class.
      val keys = classes.toSeq.map(_.between(rest, last)).filter(_.nonEmpty).map { pairs =>
        (pairs.map(_._1.key).minBy(_.distinct), pairs.head._2.key)
      }
      val pairs = if (rest == 0) lastRows else rows(rest) * lastRows / Estimate.pairsPerMatch(keys)
      rowCounts(set) = (pairs * conditionsAt(rest, last).map(_.selectivity).product).max(1)
      rowCounts(set)
    }
  )

  /**
   * The bytes in one row of a set's join, counting only the columns that are still needed. As in an
   * `UnsafeRow`, a row has an 8-byte null bitmap, and a column takes at least 8 bytes.
   */
  def width(set: Long): Double =
    widths.getOrElseUpdate(set, 8 + columns.iterator.filter(_.isNeededAbove(set)).map(_.width).sum)

  /** The non-key conditions that can first be evaluated at the join of `left` and `right`. */
  private def conditionsAt(left: Long, right: Long): Seq[Condition] = nonKeyConditions.filter {
    condition =>
      val needed = condition.inputs
      (needed & ~(left | right)) == 0 && (needed & left) != 0 && (needed & right) != 0
  }

  /** Builds the joins in the given order, with the output columns of the original run. */
  def plan(order: JoinOrder): LogicalPlan = Project(output, joined(order))

  private def joined(order: JoinOrder): LogicalPlan = order.sides match {
    case None => inputs(java.lang.Long.numberOfTrailingZeros(order.inputs))
    case Some((left, right)) =>
      val keys = classes.toSeq.flatMap { keyClass =>
        // If a side's members come from several inputs, a lower join has made them equal, so one
        // member is enough. If they all come from one input, no join has compared them yet.
        def needed(members: Seq[Member]) =
          if (members.forall(_.input == members.head.input)) members else members.take(1)
        val (ofLeft, ofRight) = keyClass.between(left.inputs, right.inputs).unzip
        for (a <- needed(ofLeft.distinct); b <- needed(ofRight.distinct))
          yield EqualTo(a.value, b.value)
      }
      val condition =
        (keys ++ conditionsAt(left.inputs, right.inputs).map(_.predicate)).reduceOption(And)
      Join(joined(left), joined(right), Inner, condition, JoinHint.NONE)
  }

  /** Whether some conjunct reads fewer than two inputs, and so belongs to no join. */
  def hasNonJoinConjunct: Boolean =
    nonKeyConditions.exists(condition => java.lang.Long.bitCount(condition.inputs) < 2)
}

private[joins] object JoinGraph {
  def isSingleInput(set: Long): Boolean = java.lang.Long.bitCount(set) == 1

  /** One value of an equivalence class, and the input that it reads. */
  private final case class Member(value: Expression, input: Long, key: Estimate.JoinKey)

  private final case class EquivalenceClass(members: Seq[Member], inputs: Long) {

    /** Each pair of a member from `left` and a member from `right`. */
    def between(left: Long, right: Long): Seq[(Member, Member)] =
      if ((inputs & left) == 0 || (inputs & right) == 0) Nil
      else
        for (a <- members if (a.input & left) != 0; b <- members if (b.input & right) != 0)
          yield (a, b)
  }

  /**
   * A column of one input.
   *
   * @param neededBy
   *   the inputs that must all have been joined before the column can be dropped
   */
  private final case class Column(input: Long, width: Double, neededBy: Long) {
    def isNeededAbove(set: Long): Boolean = (input & set) != 0 && (neededBy & ~set) != 0
  }

  /** A conjunct that is not a join key, and the inputs that it reads. */
  private final case class Condition(predicate: Expression, inputs: Long, selectivity: Double)
}

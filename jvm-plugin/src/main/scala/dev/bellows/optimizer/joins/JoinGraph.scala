package dev.bellows.optimizer.joins

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.Inner
import org.apache.spark.sql.catalyst.plans.logical._

import dev.bellows.catalyst.EqualValues
import dev.bellows.optimizer.stats.{Estimate, Selectivity}

/** An order of joins. `inputs` has a bit for each input under it. */
private[joins] final case class JoinOrder(
    inputs: Long,
    sides: Option[(JoinOrder, JoinOrder)] = None)

/** The inputs of a run of inner joins, what ties them together, and the size of any set of them. */
private[joins] final class JoinGraph(
    inputs: IndexedSeq[LogicalPlan],
    estimates: IndexedSeq[Estimate],
    conjuncts: Seq[Expression],
    output: Seq[Attribute]) {
  import JoinGraph._

  private[this] val owners =
    inputs.zipWithIndex.flatMap(each => each._1.output.map(_.exprId -> each._2)).toMap

  private def owner(value: Expression): Int = owners(value.references.head.exprId)

  private def readBy(value: Expression): Long =
    value.references.foldLeft(0L)((set, column) => set | 1L << owners(column.exprId))

  private def isKey(a: Expression, b: Expression) =
    isOne(readBy(a)) && isOne(readBy(b)) && readBy(a) != readBy(b) &&
      EqualValues.areIdentical(a.dataType)

  /** Sets of values that must all be equal, so that any two of them can be a join's keys. */
  private[this] val classes: Array[Equals] = conjuncts
    .foldLeft(Seq.empty[Seq[Expression]]) {
      case (sets, EqualTo(a, b)) if isKey(a, b) =>
        val (met, apart) = sets.partition(_.exists(v => v.semanticEquals(a) || v.semanticEquals(b)))
        apart :+ ExpressionSet(met.flatten ++ Seq(a, b)).toSeq
      case (sets, _) => sets
    }
    .map { values =>
      val members = values.sortBy(owner).map { value =>
        Member(value, readBy(value), estimates(owner(value)).key(value))
      }
      Equals(members, members.map(_.input).reduce(_ | _))
    }
    .toArray

  private[this] val others: Seq[Condition] = {
    val all = Estimate(1, estimates.map(_.columns).reduce(_ ++ _))
    conjuncts.flatMap {
      case EqualTo(a, b) if isKey(a, b) => None
      case other => Some(Condition(other, readBy(other), Selectivity(Seq(other), all)))
    }
  }

  /** Each column's input, its width, and the inputs that must be joined before it can be dropped. */
  private[this] val columns: Array[(Long, Double, Long)] = {
    val uses = classes.toSeq.flatMap(set => set.members.map(_.value.references -> set.inputs)) ++
      others.map(each => each.test.references -> each.inputs) :+ (AttributeSet(output) -> -1L)
    inputs.flatMap(_.output).toArray.map { column =>
      val users = uses.filter(_._1.contains(column)).foldLeft(0L)(_ | _._2)
      (readBy(column), estimates(owner(column))(column).width.max(8), users)
    }
  }

  private[this] val counted = mutable.LongMap.empty[Double]
  private[this] val widths = mutable.LongMap.empty[Double]

  def size: Int = inputs.length

  def shareKey(left: Long, right: Long): Boolean =
    classes.exists(set => (set.inputs & left) != 0 && (set.inputs & right) != 0)

  /** The inputs are added in one fixed order, so that every order of joins gets the same figure. */
  def rows(set: Long): Double = counted.getOrElse(
    set, {
      val last = java.lang.Long.highestOneBit(set)
      val (rest, own) = (set - last, estimates(java.lang.Long.numberOfTrailingZeros(last)).rows)
      val keys = classes.toSeq.map(_.between(rest, last)).filter(_.nonEmpty).map { pairs =>
        (pairs.map(_._1.key).minBy(_.distinct), pairs.head._2.key)
      }
      val pairs = if (rest == 0) own else rows(rest) * own / Estimate.pairsPerMatch(keys)
      counted(set) = (pairs * due(rest, last).map(_.selectivity).product).max(1)
      counted(set)
    }
  )

  /** The bytes in a row of the columns that are still needed. */
  def width(set: Long): Double = widths.getOrElseUpdate(
    set,
    8 + columns.iterator.filter(c => (c._1 & set) != 0 && (c._3 & ~set) != 0).map(_._2).sum)

  private def due(left: Long, right: Long): Seq[Condition] = others.filter { each =>
    (each.inputs & ~(left | right)) == 0 && (each.inputs & left) != 0 && (each.inputs & right) != 0
  }

  /** The joins in this order, with the run's own columns. */
  def plan(order: JoinOrder): LogicalPlan = Project(output, joined(order))

  private def joined(order: JoinOrder): LogicalPlan = order.sides match {
    case None => inputs(java.lang.Long.numberOfTrailingZeros(order.inputs))
    case Some((left, right)) =>
      val keys = classes.toSeq.flatMap { set =>
        // A side's values are equal to one another already, unless they are all of one input.
        def needed(members: Seq[Member]) =
          if (members.forall(_.input == members.head.input)) members else members.take(1)
        val (ofLeft, ofRight) = set.between(left.inputs, right.inputs).unzip
        for (a <- needed(ofLeft.distinct); b <- needed(ofRight.distinct))
          yield EqualTo(a.value, b.value)
      }
      val condition = (keys ++ due(left.inputs, right.inputs).map(_.test)).reduceOption(And)
      Join(joined(left), joined(right), Inner, condition, JoinHint.NONE)
  }

  /** Whether some conjunct has no join to belong to. */
  def hasLooseEnds: Boolean = others.exists(each => java.lang.Long.bitCount(each.inputs) < 2)
}

private[joins] object JoinGraph {
  def isOne(set: Long): Boolean = java.lang.Long.bitCount(set) == 1

  private final case class Member(value: Expression, input: Long, key: Estimate.Key)

  private final case class Equals(members: Seq[Member], inputs: Long) {
    def between(left: Long, right: Long): Seq[(Member, Member)] =
      if ((inputs & left) == 0 || (inputs & right) == 0) Nil
      else
        for (a <- members if (a.input & left) != 0; b <- members if (b.input & right) != 0)
          yield (a, b)
  }

  private final case class Condition(test: Expression, inputs: Long, selectivity: Double)
}

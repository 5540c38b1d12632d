package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions.{AttributeReference, Expression}
import org.apache.spark.sql.catalyst.optimizer.BuildLeft
import org.apache.spark.sql.catalyst.plans._
import org.apache.spark.sql.execution.joins._
import org.apache.spark.sql.types.BooleanType

import dev.bellows.proto
import dev.bellows.proto.Join.Kind

/**
 * Serialises all of Spark's joins as the native `Join` operator, which is a hash join, or a nested
 * loop join if it has no keys.
 */
private[serde] object JoinWriter {

  /** `defaultBuildLeft` picks the build side of a sort-merge join or a Cartesian product. */
  def write(join: BaseJoinExec, defaultBuildLeft: Boolean, writer: PlanWriter): OperatorRef = {
    val buildLeft = join match {
      case hash: HashJoin => hash.buildSide == BuildLeft
      case loop: BroadcastNestedLoopJoinExec => loop.buildSide == BuildLeft
      case _ => defaultBuildLeft
    }
    val kind = kindOf(join)
    // The preserved side is an outer join's outer side, or a semi, anti or existence join's left.
    val streamsPreservedSide =
      kind == Kind.INNER || (kind != Kind.FULL_OUTER && buildLeft == (kind == Kind.RIGHT_OUTER))
    if (isBroadcast(join) && !streamsPreservedSide)
      PreservedBroadcastJoinWriter.write(join, kind, buildLeft, writer)
    else writeSinglePass(join, kind, buildLeft, writer)
  }

  private def isBroadcast(join: BaseJoinExec) =
    join.isInstanceOf[BroadcastHashJoinExec] || join.isInstanceOf[BroadcastNestedLoopJoinExec]

  /** Writes a join for which each task can decide its output from its own input alone. */
  def writeSinglePass(
      join: BaseJoinExec,
      kind: Kind,
      buildLeft: Boolean,
      writer: PlanWriter): OperatorRef = {
    // For a join without keys, `leftKeys` and `rightKeys` can be `null` instead of empty.
    val leftKeys = Option(join.leftKeys).getOrElse(Nil)
    val rightKeys = Option(join.rightKeys).getOrElse(Nil)
    val (left, right) = join match {
      case _: CartesianProductExec => writer.cartesian(join.left, join.right)
      case _ if !isBroadcast(join) => (writer.child(join.left), writer.child(join.right))
      case _ if buildLeft => (writer.broadcast(join.left), writer.child(join.right))
      case _ =>
        val broadcast = writer.broadcast(join.right)
        (writer.child(join.left), broadcast)
    }
    val (keyedLeft, keyedRight) =
      (writer.withKeyColumns(left, leftKeys), writer.withKeyColumns(right, rightKeys))
    val mayReorder = join.isInstanceOf[SortMergeJoinExec] || join.isInstanceOf[CartesianProductExec]
    val joined = add(keyedLeft, keyedRight, kind, buildLeft, join.condition, writer, mayReorder)
    val tasksShareBuildSide = join match {
      case shuffled: ShuffledJoin => shuffled.isSkewJoin
      case _ => isBroadcast(join)
    }
    if (tasksShareBuildSide) {
      writer.sharedBuildSides(joined.index) =
        if (buildLeft) SharedBuildSide(join.left, leftKeys)
        else SharedBuildSide(join.right, rightKeys)
    }
    // Drop the computed key columns, which follow the columns of each side.
    val remainingOrdinals =
      (0 until join.output.length - left.output.length).map(_ + keyedLeft._1.output.length)
    writer.select(joined, left.output.indices ++ remainingOrdinals, join.output)
  }

  /**
   * Adds a native `Join`. Each side is an operator with the ordinals of its key columns.
   *
   * @param mayReorder
   *   whether the output may be in any order, so that a spill need not restore the probe side's
   *   order
   */
  def add(
      left: (OperatorRef, Seq[Int]),
      right: (OperatorRef, Seq[Int]),
      kind: Kind,
      buildLeft: Boolean,
      condition: Option[Expression],
      writer: PlanBuilder,
      mayReorder: Boolean = false): OperatorRef = {
    val ((leftRows, leftKeys), (rightRows, rightKeys)) = (left, right)
    val added = kind match {
      case Kind.EXISTENCE => Seq(AttributeReference("exists", BooleanType)())
      case _ => if (outputsBothSides(kind)) rightRows.output else Nil
    }
    writer.add(Seq(leftRows, rightRows), leftRows.output ++ added) { (operator, exprs) =>
      val spec =
        proto.Join.newBuilder.setKind(kind).setBuildLeft(buildLeft).setMayReorder(mayReorder)
      spec
        .addAllLeftKeys(ExpressionWriter.boxed(leftKeys))
        .addAllRightKeys(ExpressionWriter.boxed(rightKeys))
      condition.foreach(condition => spec.setCondition(exprs(condition)))
      operator.setJoin(spec)
    }
  }

  /**
   * Whether the join outputs the columns of both sides, as inner and outer joins do. `plan.proto`
   * numbers those kinds first, ending with `FULL_OUTER`.
   */
  def outputsBothSides(kind: Kind): Boolean = kind.getNumber <= Kind.FULL_OUTER_VALUE

  private def kindOf(join: BaseJoinExec): Kind = (join, join.joinType) match {
    case (hash: BroadcastHashJoinExec, _) if hash.isNullAwareAntiJoin => Kind.NULL_AWARE_ANTI
    case (_, _: InnerLike) => Kind.INNER
    case (_, LeftOuter) => Kind.LEFT_OUTER
    case (_, RightOuter) => Kind.RIGHT_OUTER
    case (_, FullOuter) => Kind.FULL_OUTER
    case (_, LeftSemi) => Kind.LEFT_SEMI
    case (_, LeftAnti) => Kind.LEFT_ANTI
    case (_, _: ExistenceJoin) => Kind.EXISTENCE
    case (_, other) => Unsupported(s"no native $other join")
  }
}

package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions.{AttributeReference, Expression}
import org.apache.spark.sql.catalyst.optimizer.BuildLeft
import org.apache.spark.sql.catalyst.plans._
import org.apache.spark.sql.execution.joins._
import org.apache.spark.sql.types.BooleanType

import dev.bellows.proto
import dev.bellows.proto.Join.Kind

/** Writes each of Spark's joins as the library's one, which is a nested loop when it has no keys. */
private[serde] object JoinWriter {
  def write(join: BaseJoinExec, chosenLeft: Boolean, writer: PlanWriter): OperatorRef = {
    val buildLeft = join match {
      case hash: HashJoin => hash.buildSide == BuildLeft
      case loop: BroadcastNestedLoopJoinExec => loop.buildSide == BuildLeft
      case _ => chosenLeft
    }
    val kind = kindOf(join)
    val streamsKeptSide =
      kind == Kind.INNER || (kind != Kind.FULL_OUTER && buildLeft == (kind == Kind.RIGHT_OUTER))
    if (isBroadcast(join) && !streamsKeptSide)
      PreservedBroadcastJoinWriter.write(join, kind, buildLeft, writer)
    else inOnePass(join, kind, buildLeft, writer)
  }

  private def isBroadcast(join: BaseJoinExec) =
    join.isInstanceOf[BroadcastHashJoinExec] || join.isInstanceOf[BroadcastNestedLoopJoinExec]

  def inOnePass(
      join: BaseJoinExec,
      kind: Kind,
      buildLeft: Boolean,
      writer: PlanWriter): OperatorRef = {
    val (leftKeys, rightKeys) =
      (Option(join.leftKeys).getOrElse(Nil), Option(join.rightKeys).getOrElse(Nil))
    val (left, right) = join match {
      case _: CartesianProductExec => writer.crossed(join.left, join.right)
      case _ if !isBroadcast(join) => (writer.child(join.left), writer.child(join.right))
      case _ if buildLeft => (writer.broadcast(join.left), writer.child(join.right))
      case _ =>
        val broadcast = writer.broadcast(join.right)
        (writer.child(join.left), broadcast)
    }
    val (keyedLeft, keyedRight) =
      (writer.withKeys(left, leftKeys), writer.withKeys(right, rightKeys))
    val mayReorder = join.isInstanceOf[SortMergeJoinExec] || join.isInstanceOf[CartesianProductExec]
    val joined = add(keyedLeft, keyedRight, kind, buildLeft, join.condition, writer, mayReorder)
    val tasksRepeatBuildSide = join match {
      case shuffled: ShuffledJoin => shuffled.isSkewJoin
      case _ => isBroadcast(join)
    }
    if (tasksRepeatBuildSide) {
      writer.sharedBuildSides(joined.index) =
        if (buildLeft) SharedBuildSide(join.left, leftKeys)
        else SharedBuildSide(join.right, rightKeys)
    }
    val added =
      (0 until join.output.length - left.output.length).map(_ + keyedLeft._1.output.length)
    writer.select(joined, left.output.indices ++ added, join.output)
  }

  /** Each side comes with its key columns. */
  def add(
      left: (OperatorRef, Seq[Int]),
      right: (OperatorRef, Seq[Int]),
      kind: Kind,
      buildLeft: Boolean,
      condition: Option[Expression],
      writer: PlanBuilder,
      mayReorder: Boolean = false): OperatorRef = {
    val added = kind match {
      case Kind.EXISTENCE => Seq(AttributeReference("exists", BooleanType)())
      case _ => if (isPairs(kind)) right._1.output else Nil
    }
    writer.add(Seq(left._1, right._1), left._1.output ++ added) { (operator, exprs) =>
      val spec =
        proto.Join.newBuilder.setKind(kind).setBuildLeft(buildLeft).setMayReorder(mayReorder)
      spec
        .addAllLeftKeys(ExpressionWriter.boxed(left._2))
        .addAllRightKeys(ExpressionWriter.boxed(right._2))
      condition.foreach(condition => spec.setCondition(exprs(condition)))
      operator.setJoin(spec)
    }
  }

  def isPairs(kind: Kind): Boolean = kind.getNumber <= Kind.FULL_OUTER_VALUE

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

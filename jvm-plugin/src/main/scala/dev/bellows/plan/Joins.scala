package dev.bellows.plan

import org.apache.spark.sql.catalyst.optimizer.BuildLeft
import org.apache.spark.sql.catalyst.plans._
import org.apache.spark.sql.execution.joins._

import dev.bellows.proto
import dev.bellows.proto.Join.Kind

/** Writes each of Spark's joins as the library's one, which is a nested loop when it has no keys. */
private[plan] object Joins {
  def write(join: BaseJoinExec, chosenLeft: Boolean, writer: PlanWriter): Written = {
    val buildLeft = join match {
      case hash: HashJoin => hash.buildSide == BuildLeft
      case loop: BroadcastNestedLoopJoinExec => loop.buildSide == BuildLeft
      case _ => chosenLeft
    }
    val kind = kindOf(join)
    val isBroadcast =
      join.isInstanceOf[BroadcastHashJoinExec] || join.isInstanceOf[BroadcastNestedLoopJoinExec]
    // No task sees all that a broadcast row might match.
    val streamsKeptSide =
      kind == Kind.INNER || (kind != Kind.FULL_OUTER && buildLeft == (kind == Kind.RIGHT_OUTER))
    Unsupported.when(
      isBroadcast && !streamsKeptSide,
      s"a ${join.joinType.sql} join broadcasts the side that it keeps")
    val (leftKeys, rightKeys) =
      (Option(join.leftKeys).getOrElse(Nil), Option(join.rightKeys).getOrElse(Nil))

    val (left, right, share) = join match {
      case _: CartesianProductExec =>
        val (left, right) = writer.crossed(join.left, join.right)
        (left, right, None)
      case _ if !isBroadcast => (writer.child(join.left), writer.child(join.right), None)
      case _ if buildLeft =>
        val (left, share) = writer.broadcast(join.left, leftKeys)
        (left, writer.child(join.right), Some(share))
      case _ =>
        val (right, share) = writer.broadcast(join.right, rightKeys)
        (writer.child(join.left), right, Some(share))
    }
    val (keyedLeft, leftColumns) = writer.withKeys(left, leftKeys)
    val (keyedRight, rightColumns) = writer.withKeys(right, rightKeys)
    val added = join.output.drop(left.output.length)
    val output = keyedLeft.output ++ (if (isPairs(kind)) keyedRight.output else added)
    val joined = writer.add(Seq(keyedLeft, keyedRight), output) { (operator, exprs) =>
      val spec = proto.Join.newBuilder.setKind(kind).setBuildLeft(buildLeft)
      spec
        .addAllLeftKeys(ExprWriter.boxed(leftColumns))
        .addAllRightKeys(ExprWriter.boxed(rightColumns))
      join.condition.foreach(condition => spec.setCondition(exprs(condition)))
      operator.setJoin(spec)
    }
    share.foreach(_(joined.index))
    writer.select(
      joined,
      left.output.indices ++ added.indices.map(_ + keyedLeft.output.length),
      join.output)
  }

  private def isPairs(kind: Kind) = kind.getNumber <= Kind.FULL_OUTER_VALUE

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

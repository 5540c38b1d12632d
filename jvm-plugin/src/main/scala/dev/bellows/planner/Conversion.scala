package dev.bellows.planner

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.Inner
import org.apache.spark.sql.catalyst.trees.TreeNodeTag
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.datasources.WriteFilesExec
import org.apache.spark.sql.execution.exchange.{BroadcastExchangeExec, ShuffleExchangeExec}
import org.apache.spark.sql.execution.joins.BroadcastHashJoinExec

import dev.bellows.Settings
import dev.bellows.boundary.ProtoTypes
import dev.bellows.exec._
import dev.bellows.plan._
import dev.bellows.rules.{EqualValues, Picked}
import dev.bellows.write.Writes

/** Decides whether one operator, whose children have been decided, runs natively. */
private[bellows] object Conversion {
  private val Reason = TreeNodeTag[String]("bellows.fallback")

  /** Far within the limits on nesting. */
  private val MaxPlainDepth = 16

  /** Why a node stayed on Spark. */
  def reason(node: SparkPlan): Option[String] = node.getTagValue(Reason)

  def decline(node: SparkPlan, reason: String): Unit = node.setTagValue(Reason, reason)

  /** The native form, or else none and a reason on the node. An `objection` is such a reason. */
  def apply(
      node: SparkPlan,
      feedsBatches: Boolean = false,
      objection: Option[String] = None): Option[SparkPlan] =
    try {
      val kind = Operators.names.getOrElse(
        node.getClass,
        Unsupported(s"no native operator for ${node.nodeName.trim}"))
      Unsupported.when(
        Settings.excludedOperators(node.conf).contains(kind),
        s"${Settings.ExcludedOperators.key} names $kind")
      objection.foreach(Unsupported(_))
      node.output.foreach(column => ExprWriter.typeOf(column.dataType))
      val native = validated(node)
      Unsupported.when(
        !Gains(node, feedsBatches),
        "its input is on Spark, and converting that would cost more than it gains")
      native.copyTagsFrom(node)
      Some(native)
    } catch {
      case unsupported: Unsupported =>
        decline(node, unsupported.getMessage)
        None
    }

  private def validated(node: SparkPlan): SparkPlan = node match {
    // Most nodes only move or compare columns, whose types have been checked.
    case Picked(_) | _: UnionExec | _: CoalesceExec => BellowsOperatorExec(node, buildLeft = false)
    case FilterExec(condition, _) if isPlain(condition) =>
      BellowsOperatorExec(node, buildLeft = false)
    case join: BroadcastHashJoinExec
        if join.joinType == Inner && (join.leftKeys ++ join.rightKeys ++ join.condition).forall(
          isPlain) =>
      BellowsOperatorExec(node, buildLeft = false)
    case BroadcastExchangeExec(mode, child) => BellowsBroadcastExchangeExec(mode, child)
    case write: WriteFilesExec =>
      Writes.check(write)
      BellowsWriteFilesExec(write)
    case _ => askingLibrary(node)
  }

  private def isPlain(expression: Expression): Boolean = {
    def within(depth: Int)(part: Expression): Boolean = part match {
      case _: AttributeReference | _: Literal =>
        EqualValues.areIdentical(part.dataType) && ProtoTypes.of(part.dataType).isDefined
      case _: And | _: Or | _: IsNotNull | _: BinaryComparison | _: In =>
        depth < MaxPlainDepth && part.children.forall(within(depth + 1))
      case _ => false
    }
    within(0)(expression)
  }

  private def askingLibrary(node: SparkPlan): SparkPlan = {
    val writer = new DryWriter(node.conf)
    val native = node match {
      case shuffle: ShuffleExchangeExec =>
        Partitions.write(writer.child(shuffle.child), shuffle.outputPartitioning, Nil, writer)
        BellowsShuffleExchangeExec(
          shuffle.outputPartitioning,
          shuffle.child,
          shuffle.shuffleOrigin,
          shuffle.advisoryPartitionSize)
      case scan: FileSourceScanExec =>
        Scans.write(scan, Scans.Filters(), writer)
        BellowsOperatorExec(LeanParquet(scan), buildLeft = false)
      case _ =>
        val native = BellowsOperatorExec(node, BuildSide.isLeft(node))
        Operators.write(node, native.buildLeft, writer)
        native
    }
    writer.validate()
    native
  }
}

package dev.bellows.convert

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.Inner
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.datasources.WriteFilesExec
import org.apache.spark.sql.execution.exchange.{BroadcastExchangeExec, ShuffleExchangeExec}
import org.apache.spark.sql.execution.joins.BroadcastHashJoinExec

import dev.bellows.analysis.{MarkObserved, Visibility}
import dev.bellows.catalyst.{ColumnSelection, EqualValues}
import dev.bellows.conf.Settings
import dev.bellows.execution.{
  BellowsBroadcastExchangeExec,
  BellowsOperatorExec,
  BellowsShuffleExchangeExec,
  BellowsWriteFilesExec
}
import dev.bellows.scan.{NativeScan, ScanWriter}
import dev.bellows.serde.{
  ExpressionWriter,
  OperatorNames,
  OperatorOptions,
  PartitioningWriter,
  ProtoTypes,
  StandaloneWriter,
  Unsupported
}
import dev.bellows.write.NativeParquetWrite

/** Decides whether one operator, whose children have been decided, runs natively. */
private[bellows] object OperatorConversion {

  /** Far within the limits on nesting. */
  private val MaxPlainDepth = 16

  /** The native form, or else none and a reason on the node. An `objection` is such a reason. */
  def apply(
      node: SparkPlan,
      feedsBatches: Boolean = false,
      objection: Option[String] = None): Option[SparkPlan] =
    try {
      val kind = OperatorNames.byClass.getOrElse(
        node.getClass,
        Unsupported(s"no native operator for ${node.nodeName.trim}"))
      Unsupported.when(
        Settings.ExcludedOperators.names(node.conf).contains(kind),
        s"${Settings.ExcludedOperators.key} names $kind")
      objection.foreach(Unsupported(_))
      node.output.foreach(column => ExpressionWriter.typeOf(column.dataType))
      val native = validated(node)
      Unsupported.when(
        !ConversionCost(node, feedsBatches),
        "its input is on Spark, and converting that would cost more than it gains")
      native.copyTagsFrom(node)
      Some(native)
    } catch {
      case unsupported: Unsupported =>
        FallbackReason.set(node, unsupported.getMessage)
        None
    }

  private def validated(node: SparkPlan): SparkPlan = node match {
    // Most nodes only move or compare columns, whose types have been checked.
    case ColumnSelection(_) | _: UnionExec | _: CoalesceExec =>
      BellowsOperatorExec(node, OperatorOptions())
    case FilterExec(condition, _) if isPlain(condition) =>
      BellowsOperatorExec(node, OperatorOptions())
    case join: BroadcastHashJoinExec
        if join.joinType == Inner && (join.leftKeys ++ join.rightKeys ++ join.condition).forall(
          isPlain) =>
      BellowsOperatorExec(node, OperatorOptions())
    case BroadcastExchangeExec(mode, child) => BellowsBroadcastExchangeExec(mode, child)
    case write: WriteFilesExec =>
      NativeParquetWrite.check(write)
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
    val writer = new StandaloneWriter(node.conf)
    val native = node match {
      case shuffle: ShuffleExchangeExec =>
        PartitioningWriter.write(
          writer.child(shuffle.child),
          shuffle.outputPartitioning,
          Nil,
          writer)
        BellowsShuffleExchangeExec(
          shuffle.outputPartitioning,
          shuffle.child,
          shuffle.shuffleOrigin,
          shuffle.advisoryPartitionSize)
      case NativeScan(scan) =>
        ScanWriter.writeUnfiltered(scan, writer)
        BellowsOperatorExec(scan.prepared, OperatorOptions())
      case scan: FileSourceScanExec =>
        Unsupported(s"no native reader for ${scan.relation.fileFormat}")
      case _ =>
        val keepsRowOrder =
          node.isInstanceOf[ExpandExec] && MarkObserved.of(node).order != Visibility.Hidden
        val native =
          BellowsOperatorExec(node, OperatorOptions(BuildSideChoice.isLeft(node), keepsRowOrder))
        native.write(writer)
        native
    }
    writer.validate()
    native
  }
}

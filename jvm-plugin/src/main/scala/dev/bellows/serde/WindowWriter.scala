package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression
import org.apache.spark.sql.execution.window.{WindowExec, WindowGroupLimitExec}
import org.apache.spark.sql.types.{DataType, DateType, DecimalType, IntegerType}

import dev.bellows.proto

/** Writes windows, and a limit on each group's rows as a window with a filter. */
private[serde] object WindowWriter {
  def write(node: WindowExec, writer: PlanWriter): OperatorRef = {
    val windows =
      node.windowExpression.flatMap(_.collect { case window: WindowExpression => window }).distinct
    val functions =
      windows.map(window => (window.windowFunction, window.windowSpec.frameSpecification))
    val child = writer.child(node.child)
    val (written, results) = add(child, node.partitionSpec, node.orderSpec, functions, writer)
    val outputs = node.windowExpression.map(_.transformDown { case window: WindowExpression =>
      results(windows.indexOf(window))
    })
    writer.project(
      written,
      child.output.indices.map(writer.column(child, _)) ++ outputs,
      node.output)
  }

  /** A sort keeps each partition's best keys in a list, which is slow to add to if it is long. */
  private val MaxTrackedRanks = 1000

  def write(node: WindowGroupLimitExec, writer: PlanWriter): OperatorRef = {
    val child = writer.child(node.child)
    val order = node.requiredChildOrdering.head
    if (node.orderSpec.nonEmpty && node.limit <= MaxTrackedRanks &&
      node.child.outputOrdering.startsWith(order)) {
      val ranks = proto.Ranks.newBuilder.setPartitionKeys(node.partitionSpec.length)
      ranks.setLimit(node.limit).setIsDense(node.rankLikeFunction.isInstanceOf[DenseRank])
      writer.limitRanks(child, ranks)
    }
    val (written, ranks) = add(
      child,
      node.partitionSpec,
      node.orderSpec,
      Seq((node.rankLikeFunction, UnspecifiedFrame)),
      writer)
    val kept =
      OperatorWriter.filter(written, LessThanOrEqual(ranks.head, Literal(node.limit)), writer)
    writer.select(kept, child.output.indices, node.output)
  }

  /** The rows, with a last column that counts them. */
  def numbered(child: OperatorRef, writer: PlanBuilder): OperatorRef =
    add(child, Nil, Nil, Seq((RowNumber(), UnspecifiedFrame)), writer)._1

  /** The window operator, and each function's result over its columns. */
  private def add(
      child: OperatorRef,
      partition: Seq[Expression],
      order: Seq[SortOrder],
      functions: Seq[(Expression, WindowFrame)],
      writer: PlanBuilder): (OperatorRef, Seq[Expression]) = {
    val (keyed, columns) = writer.withKeys(child, partition ++ order.map(_.child))
    val types = functions.map {
      case (aggregate: AggregateExpression, _) =>
        aggregate.aggregateFunction.aggBufferAttributes.map(_.dataType)
      case (function, _) => Seq(function.dataType)
    }
    val added = types.flatten.map(dataType => AttributeReference("window", dataType)())
    val written = writer.add(Seq(keyed), keyed.output ++ added) { (operator, exprs) =>
      val spec = proto.Window.newBuilder
        .addAllPartitionColumns(ExpressionWriter.boxed(columns.take(partition.length)))
        .addAllOrder(SortWriter.sortKeys(order, columns.drop(partition.length)))
      for ((function, frame) <- functions) {
        val written = proto.WindowFunction.newBuilder.setCall(call(function, exprs))
        Some(frame).collect { case SpecifiedWindowFrame(kind, start, end) =>
          written.setStart(bound(kind, start, order, exprs)).setEnd(bound(kind, end, order, exprs))
        }
        spec.addFunctions(written)
      }
      operator.setWindow(spec)
    }
    writer.sumAdditions(written.index) = functions.map {
      case (aggregate: AggregateExpression, _) => AggregateWriter.addition(aggregate)
      case _ => None
    }
    val results = functions.zip(types.scanLeft(keyed.output.length)(_ + _.length)).map {
      case ((aggregate: AggregateExpression, _), start) => AggregateWriter.result(aggregate, start)
      case (_, start) => writer.column(written, start)
    }
    (written, results)
  }

  private def call(function: Expression, exprs: ExpressionWriter): proto.AggregateFunction = {
    def named(name: String, args: Expression*) = proto.AggregateFunction.newBuilder
      .setName(name)
      .addAllArgs(exprs.all(args))
      .addBufferTypes(ExpressionWriter.typeOf(function.dataType))
      .build
    function match {
      case aggregate: AggregateExpression =>
        AggregateWriter.call(aggregate, exprs, None, keepsExcess = true)
      case _: RowNumber | _: Rank | _: DenseRank | _: PercentRank | _: CumeDist =>
        named(function.prettyName)
      case NTile(buckets) => named("ntile", buckets)
      case shift: FrameLessOffsetWindowFunction if !shift.ignoreNulls =>
        named("shift", shift.input, typed(shift.default, shift.dataType))
      case _ => Unsupported(s"no native window function for ${function.prettyName}")
    }
  }

  private def typed(default: Expression, dataType: DataType) = default match {
    case Literal(null, _) => Literal(null, dataType)
    case _ => default
  }

  private def bound(
      kind: FrameType,
      edge: Expression,
      order: Seq[SortOrder],
      exprs: ExpressionWriter): proto.FrameBound.Builder = {
    val bound = proto.FrameBound.newBuilder
    (kind, edge, order) match {
      case (_, UnboundedPreceding | UnboundedFollowing, _) => bound
      case (RowFrame, CurrentRow, _) => bound.setRows(0L)
      case (RowFrame, IntegerLiteral(offset), _) => bound.setRows(offset.toLong)
      case (RangeFrame, CurrentRow, _) => bound.setPeers(true)
      case (RangeFrame, _, Seq(key)) =>
        val offset = if (key.direction == Descending) UnaryMinus(edge) else edge
        (key.dataType, offset.dataType) match {
          case (DateType, IntegerType) => bound.setValue(exprs(DateAdd(key.child, offset)))
          case (a, b) if a == b && !a.isInstanceOf[DecimalType] =>
            bound.setValue(exprs(Add(key.child, offset)))
          case (a, b) =>
            Unsupported(s"no native range frame of ${b.catalogString} over ${a.catalogString}")
        }
      case _ => Unsupported(s"no native frame bound for ${edge.sql}")
    }
  }
}

package dev.bellows.serde

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.catalyst.trees.CurrentOrigin
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.types.LongType

import dev.bellows.proto

/**
 * Serialises aggregates. The native operator outputs exactly Spark's aggregation buffers, so a
 * partial and a final aggregate can run on different engines. A final aggregate is followed by
 * projections that evaluate Spark's own result expressions over those buffers.
 */
private[serde] object AggregateWriter {
  private def mergesBuffers(aggregate: AggregateExpression) =
    aggregate.mode == PartialMerge || aggregate.mode == Final

  def write(node: BaseAggregateExec, writer: PlanWriter): OperatorRef = {
    val child = writer.child(node.child)
    val aggregates = node.aggregateExpressions
    Unsupported.when(
      CanThrow.inOperator(
        aggregates.filterNot(mergesBuffers).flatMap(lazilyEvaluatedArgs),
        child.output,
        writer.conf),
      "Spark computes the value of first, min_by or max_by only for some rows, and it can throw"
    )
    val keys = node.groupingExpressions.map(_.toAttribute)
    val isFinal = aggregates.exists(function => function.mode == Final || function.mode == Complete)
    val buffers = aggregates.flatMap(_.aggregateFunction.aggBufferAttributes)
    // The buffers to merge are the child's last columns. They are found by position, because their
    // attributes may differ in the child.
    var nextInputBuffer = child.output.length - aggregates
      .filter(mergesBuffers)
      .map(_.aggregateFunction.aggBufferAttributes.length)
      .sum
    val grouped = writer.add(Seq(child), keys ++ buffers) { (operator, exprs) =>
      val spec = proto.Aggregate.newBuilder
        .addAllKeys(exprs.writeAll(node.groupingExpressions))
        .setMayOutputDuplicateGroups(node.requiredChildDistributionExpressions.isEmpty && !isFinal)
      for (aggregate <- aggregates) {
        val function = call(
          aggregate,
          exprs,
          Option(nextInputBuffer).filter(_ => mergesBuffers(aggregate)),
          keepsOverflowedSum = isFinal && keys.isEmpty)
        if (mergesBuffers(aggregate)) nextInputBuffer += function.getArgsCount
        spec.addFunctions(function)
      }
      exprs.hoistCommonSubexpressions(
        aggregates.filterNot(mergesBuffers).flatMap(updateExpressions))
      operator.setAggregate(spec)
    }
    writer.sumAdditions(grouped.index) = aggregates.map(overflowAddition)
    if (isFinal) {
      val bufferStarts =
        aggregates.scanLeft(keys.length)(_ + _.aggregateFunction.aggBufferAttributes.length)
      val values =
        keys.indices.map(writer.column(grouped, _)) ++ aggregates
          .zip(bufferStarts)
          .map((resultExpression _).tupled)
      writer.project(
        writer.project(grouped, values, keys ++ node.aggregateAttributes),
        node.resultExpressions,
        node.output)
    } else if (aggregates.isEmpty) {
      writer.project(grouped, node.resultExpressions, node.output)
    } else {
      grouped.copy(output = node.output)
    }
  }

  /**
   * The arguments that Spark evaluates only on a row that changes the function's result. The native
   * aggregate evaluates them on every row, so they must not throw.
   */
  private def lazilyEvaluatedArgs(aggregate: AggregateExpression): Seq[Expression] =
    aggregate.aggregateFunction match {
      case first: First => Seq(first.child)
      case extremum: MaxMinBy => Seq(extremum.valueExpr)
      case _ => Nil
    }

  /**
   * Serialises one aggregate function.
   *
   * @param inputBufferStart
   *   the first input column of the buffer to merge, or `None` if the function aggregates raw rows
   * @param keepsOverflowedSum
   *   whether a decimal sum that is too large for its type is kept, instead of becoming null. Spark
   *   keeps it when it computes the result without first storing the buffer in a row.
   */
  def call(
      aggregate: AggregateExpression,
      exprs: ExpressionWriter,
      inputBufferStart: Option[Int],
      keepsOverflowedSum: Boolean): proto.AggregateFunction = {
    val function = aggregate.aggregateFunction
    val AggregateTable.Entry(name, args, parameter) = AggregateTable(function)
    val buffer = function.aggBufferAttributes
    val call = proto.AggregateFunction.newBuilder
      .setName(name)
      .setMerge(inputBufferStart.isDefined)
      .setKeepsOverflowedSum(keepsOverflowedSum)
      .setSkipsEmptySide(Shim.skipsEmptyMoments)
    buffer.foreach(column => call.addBufferTypes(ExpressionWriter.typeOf(column.dataType)))
    parameter.foreach(literal => call.setParameter(exprs(literal)))
    Some(function).collect { case sum: Sum =>
      call.setMode(Functions.mode(Shim.evalMode(sum)))
    }
    inputBufferStart match {
      case Some(start) =>
        call.addAllArgs(exprs.writeAll(buffer.map(bindToBuffer(_, buffer, start))))
      case None =>
        call.addAllArgs(
          exprs.writeAll(args, sparkInterprets = function.isInstanceOf[ImperativeAggregate]))
        aggregate.filter.foreach(filter => call.setFilter(exprs(filter)))
    }
    call.build
  }

  private def updateExpressions(aggregate: AggregateExpression): Seq[Expression] =
    aggregate.aggregateFunction match {
      case function: DeclarativeAggregate if aggregate.filter.isEmpty => function.updateExpressions
      case _ => Nil
    }

  /** The expression that computes the function's result from its buffer at column `start`. */
  def resultExpression(aggregate: AggregateExpression, start: Int): Expression = {
    val buffer = aggregate.aggregateFunction.aggBufferAttributes
    aggregate.aggregateFunction match {
      case function: DeclarativeAggregate =>
        bindToBuffer(function.evaluateExpression, buffer, start)
      case function =>
        // The result is computed from the buffer alone, so non-constant children are replaced by
        // nulls. Otherwise a subquery among them would be serialised into every task.
        val withoutInputs = function.mapChildren(child =>
          if (child.foldable) child else Literal(null, child.dataType))
        AggregateResult(
          withoutInputs.asInstanceOf[ImperativeAggregate].withNewMutableAggBufferOffset(0),
          buffer.map(bindToBuffer(_, buffer, start)))
    }
  }

  /** Binds the references to `buffer` in `expression` to the columns from `start` onwards. */
  private def bindToBuffer(expression: Expression, buffer: Seq[Attribute], start: Int): Expression =
    expression.transformUp { case column: Attribute =>
      BoundReference(
        start + buffer.indexWhere(_.exprId == column.exprId),
        column.dataType,
        nullable = true)
    }

  /**
   * For a sum, an `Add` of two longs with the same evaluation mode and query context. Evaluating it
   * reproduces Spark's error when a native integer sum overflows.
   */
  def overflowAddition(aggregate: AggregateExpression): Option[Expression] =
    Some(aggregate.aggregateFunction).collect { case sum: Sum =>
      CurrentOrigin.withOrigin(sum.origin)(
        Shim.addWithModeOf(
          sum,
          BoundReference(0, LongType, nullable = true),
          BoundReference(1, LongType, nullable = true)))
    }
}

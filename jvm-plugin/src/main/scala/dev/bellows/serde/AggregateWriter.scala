package dev.bellows.serde

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.catalyst.trees.CurrentOrigin
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.types.LongType

import dev.bellows.proto

/** Writes aggregates. The library yields Spark's buffers, and results are Spark's expressions over them. */
private[serde] object AggregateWriter {
  private def merges(aggregate: AggregateExpression) =
    aggregate.mode == PartialMerge || aggregate.mode == Final

  def write(node: BaseAggregateExec, writer: PlanWriter): OperatorRef = {
    val (child, aggregates) = (writer.child(node.child), node.aggregateExpressions)
    Unsupported.when(
      CanThrow.over(
        aggregates.filterNot(merges).flatMap(evaluatedIfKept),
        child.output,
        writer.conf),
      "Spark computes the value of first, min_by or max_by only for some rows, and it can throw"
    )
    val keys = node.groupingExpressions.map(_.toAttribute)
    val isLast = aggregates.exists(each => each.mode == Final || each.mode == Complete)
    val buffers = aggregates.flatMap(_.aggregateFunction.aggBufferAttributes)
    // Incoming buffers are the child's last columns, whatever they are called there.
    var incoming = child.output.length - aggregates
      .filter(merges)
      .map(_.aggregateFunction.aggBufferAttributes.length)
      .sum
    val grouped = writer.add(Seq(child), keys ++ buffers) { (operator, exprs) =>
      val spec = proto.Aggregate.newBuilder
        .addAllKeys(exprs.all(node.groupingExpressions))
        .setMayRepeatKeys(node.requiredChildDistributionExpressions.isEmpty && !isLast)
      for (aggregate <- aggregates) {
        val function = call(
          aggregate,
          exprs,
          Option(incoming).filter(_ => merges(aggregate)),
          isLast && keys.isEmpty)
        if (merges(aggregate)) incoming += function.getArgsCount
        spec.addFunctions(function)
      }
      exprs.hoistRepeated(aggregates.filterNot(merges).flatMap(updates))
      operator.setAggregate(spec)
    }
    writer.sumAdditions(grouped.index) = aggregates.map(addition)
    if (isLast) {
      val starts =
        aggregates.scanLeft(keys.length)(_ + _.aggregateFunction.aggBufferAttributes.length)
      val values =
        keys.indices.map(writer.column(grouped, _)) ++ aggregates.zip(starts).map((result _).tupled)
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

  /** The argument that Spark evaluates only on a row that changes the function's result. */
  private def evaluatedIfKept(aggregate: AggregateExpression): Seq[Expression] =
    aggregate.aggregateFunction match {
      case first: First => Seq(first.child)
      case best: MaxMinBy => Seq(best.valueExpr)
      case _ => Nil
    }

  /** `incoming` is the first column of the buffer to merge, if there is one. */
  def call(
      aggregate: AggregateExpression,
      exprs: ExpressionWriter,
      incoming: Option[Int],
      keepsExcess: Boolean): proto.AggregateFunction = {
    val function = aggregate.aggregateFunction
    val AggregateTable.Entry(name, args, parameter) = AggregateTable(function)
    val buffer = function.aggBufferAttributes
    val call = proto.AggregateFunction.newBuilder
      .setName(name)
      .setMerge(incoming.isDefined)
      .setKeepsExcess(keepsExcess)
      .setSkipsEmptySide(Shim.skipsEmptyMoments)
    buffer.foreach(column => call.addBufferTypes(ExpressionWriter.typeOf(column.dataType)))
    parameter.foreach(literal => call.setParameter(exprs(literal)))
    Some(function).collect { case sum: Sum =>
      call.setMode(Functions.mode(Shim.evalMode(sum)))
    }
    incoming match {
      case Some(start) => call.addAllArgs(exprs.all(buffer.map(bound(_, buffer, start))))
      case None =>
        call.addAllArgs(exprs.all(args, isInterpreted = function.isInstanceOf[ImperativeAggregate]))
        aggregate.filter.foreach(filter => call.setFilter(exprs(filter)))
    }
    call.build
  }

  private def updates(aggregate: AggregateExpression): Seq[Expression] =
    aggregate.aggregateFunction match {
      case function: DeclarativeAggregate if aggregate.filter.isEmpty => function.updateExpressions
      case _ => Nil
    }

  /** The function's result, from its buffer at column `start`. */
  def result(aggregate: AggregateExpression, start: Int): Expression = {
    val buffer = aggregate.aggregateFunction.aggBufferAttributes
    aggregate.aggregateFunction match {
      case function: DeclarativeAggregate => bound(function.evaluateExpression, buffer, start)
      case function =>
        // The result depends on no row, and a subquery among the children would be sent to tasks.
        val bare = function.mapChildren(child =>
          if (child.foldable) child else Literal(null, child.dataType))
        AggregateResult(
          bare.asInstanceOf[ImperativeAggregate].withNewMutableAggBufferOffset(0),
          buffer.map(bound(_, buffer, start)))
    }
  }

  private def bound(expression: Expression, buffer: Seq[Attribute], start: Int): Expression =
    expression.transformUp { case column: Attribute =>
      BoundReference(
        start + buffer.indexWhere(_.exprId == column.exprId),
        column.dataType,
        nullable = true)
    }

  /** The addition that overflows in a sum of integers. */
  def addition(aggregate: AggregateExpression): Option[Expression] =
    Some(aggregate.aggregateFunction).collect { case sum: Sum =>
      CurrentOrigin.withOrigin(sum.origin)(
        Shim.addAs(
          sum,
          BoundReference(0, LongType, nullable = true),
          BoundReference(1, LongType, nullable = true)))
    }
}

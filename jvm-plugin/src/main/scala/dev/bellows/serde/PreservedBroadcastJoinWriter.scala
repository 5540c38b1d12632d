package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions.Literal
import org.apache.spark.sql.execution.joins.BaseJoinExec

import dev.bellows.proto.Join.Kind

/**
 * Serialises a broadcast nested loop join that preserves its broadcast side, such as a left outer
 * join that broadcasts the left side.
 *
 * No single task sees every row that a broadcast row might match. So the broadcast rows are
 * numbered, and each task sends the numbers of the rows that it matched to one final task. That
 * task outputs the matched or unmatched rows, as the join type requires. As in Spark, an outer join
 * finds its matching pairs in a separate pass over the streamed side.
 */
private[serde] object PreservedBroadcastJoinWriter {
  def write(join: BaseJoinExec, kind: Kind, buildLeft: Boolean, writer: PlanWriter): OperatorRef = {
    val (preserved, streamed) = if (buildLeft) (join.left, join.right) else (join.right, join.left)
    val preservedOrdinals = preserved.output.indices
    // The ordinal of the row number, which `numberedRows` appends to the preserved columns.
    val rowNumberKey = Seq(preserved.output.length)

    def numberedRows(target: PlanWriter) =
      WindowWriter.withRowNumbers(target.broadcast(preserved), target)

    // Joins the broadcast rows, by a semi, anti or existence join, to the matched row numbers.
    def joinWithMatches(kind: Kind, target: PlanWriter) = {
      val matchedRowNumbers = target.gather { taskWriter =>
        val (rows, streamedRows) =
          ((numberedRows(taskWriter), Nil), (taskWriter.child(streamed), Nil))
        val found =
          JoinWriter.add(
            rows,
            streamedRows,
            Kind.LEFT_SEMI,
            buildLeft = true,
            join.condition,
            taskWriter)
        taskWriter.select(found, rowNumberKey, found.output.takeRight(1))
      }
      JoinWriter.add(
        (numberedRows(target), rowNumberKey),
        (matchedRowNumbers, Seq(0)),
        kind,
        buildLeft = true,
        None,
        target)
    }

    def unmatchedRows(target: PlanWriter) = {
      val rows = joinWithMatches(Kind.LEFT_ANTI, target)
      val preservedColumns = preservedOrdinals.map(target.column(rows, _))
      val nulls = streamed.output.map(column => Literal(null, column.dataType))
      target.project(
        rows,
        if (buildLeft) preservedColumns ++ nulls else nulls ++ preservedColumns,
        join.output)
    }

    def matchingPairs(target: PlanWriter) = {
      val streamedOuter = if (buildLeft) Kind.RIGHT_OUTER else Kind.LEFT_OUTER
      JoinWriter.writeSinglePass(
        join,
        if (kind == Kind.FULL_OUTER) streamedOuter else Kind.INNER,
        buildLeft,
        target)
    }

    if (JoinWriter.outputsBothSides(kind)) {
      // This identity projection gives the join an operator whose output row count it can report.
      val rows = writer.concatenate(matchingPairs, unmatchedRows)
      writer.project(rows, rows.output.indices.map(writer.column(rows, _)), join.output)
    } else {
      val rows = joinWithMatches(kind, writer)
      writer.select(rows, rows.output.indices.diff(rowNumberKey), join.output)
    }
  }
}

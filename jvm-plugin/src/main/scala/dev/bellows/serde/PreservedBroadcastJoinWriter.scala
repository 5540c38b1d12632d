package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions.Literal
import org.apache.spark.sql.execution.joins.BaseJoinExec

import dev.bellows.proto.Join.Kind

/**
 * Writes a nested-loop join that keeps rows of its broadcast side. No task sees all that such a row
 * might match, so each sends the numbers of the rows that it matched to one task, which yields
 * those that are due. An outer join's pairs come from a second pass, as in Spark.
 */
private[serde] object PreservedBroadcastJoinWriter {
  def write(join: BaseJoinExec, kind: Kind, buildLeft: Boolean, writer: PlanWriter): OperatorRef = {
    val (kept, streamed) = if (buildLeft) (join.left, join.right) else (join.right, join.left)
    val (columns, number) = (kept.output.indices, Seq(kept.output.length))

    def numbered(to: PlanWriter) = WindowWriter.numbered(to.broadcast(kept), to)

    def due(kind: Kind, to: PlanWriter) = {
      val matched = to.gathered { each =>
        val (rows, others) = ((numbered(each), Nil), (each.child(streamed), Nil))
        val found =
          JoinWriter.add(rows, others, Kind.LEFT_SEMI, buildLeft = true, join.condition, each)
        each.select(found, number, found.output.takeRight(1))
      }
      JoinWriter.add((numbered(to), number), (matched, Seq(0)), kind, buildLeft = true, None, to)
    }

    def unmatched(to: PlanWriter) = {
      val rows = due(Kind.LEFT_ANTI, to)
      val own = columns.map(to.column(rows, _))
      val nulls = streamed.output.map(column => Literal(null, column.dataType))
      to.project(rows, if (buildLeft) own ++ nulls else nulls ++ own, join.output)
    }

    def pairs(to: PlanWriter) = {
      val ofStreamed = if (buildLeft) Kind.RIGHT_OUTER else Kind.LEFT_OUTER
      JoinWriter.inOnePass(
        join,
        if (kind == Kind.FULL_OUTER) ofStreamed else Kind.INNER,
        buildLeft,
        to)
    }

    if (JoinWriter.isPairs(kind)) {
      // The projection counts the join's rows.
      val rows = writer.concatenated(pairs, unmatched)
      writer.project(rows, rows.output.indices.map(writer.column(rows, _)), join.output)
    } else {
      val rows = due(kind, writer)
      writer.select(rows, rows.output.indices.diff(number), join.output)
    }
  }
}

package dev.bellows.connectors.delta

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate._
import org.apache.spark.sql.types.{FloatType, StructType}

import dev.bellows.serde.Unsupported
import dev.bellows.vector.UnsafeEncoding
import dev.bellows.write.{LeafSummary, ParquetLayout, ParquetPageFile}

/**
 * Computes the statistics that Delta's log holds for a file. Delta defines them as an expression
 * over aggregates of the file's rows. The aggregates are taken from the page headers, and the rest
 * of the expression, which truncates strings and makes JSON, is evaluated as it is.
 *
 * @param expression
 *   Delta's expression, in which field `i` of the input stands for the value of `aggregates(i)`
 */
private final class FileStatistics private (
    expression: Expression,
    aggregates: Seq[ParquetPageFile => Any])
    extends Serializable {
  def toJson(file: ParquetPageFile): String =
    expression.eval(InternalRow.fromSeq(aggregates.map(_(file)))).toString
}

private object FileStatistics {

  /** Throws `Unsupported` if page headers cannot give one of the aggregates in `statistics`. */
  def apply(statistics: Expression, layout: ParquetLayout): FileStatistics = {
    val leafPaths = layout.schema.getPaths
      .toArray(Array.empty[Array[String]])
      .toVector
      .map(_.toVector: Seq[String])
    val firstLeaves = leafPaths.zipWithIndex.reverse.flatMap { case (path, leaf) =>
      path.inits.map(_ -> leaf)
    }.toMap

    def pathOf(column: Expression): Seq[String] = column match {
      case attribute: Attribute => Seq(attribute.name)
      case field: GetStructField => pathOf(field.child) :+ field.childSchema(field.ordinal).name
      case _ => Unsupported(s"no native statistics for ${column.sql}")
    }

    def ofLeaf(column: Expression)(value: LeafSummary => Any): ParquetPageFile => Any = {
      val leaf =
        firstLeaves.getOrElse(pathOf(column), Unsupported(s"no stored column for ${column.sql}"))
      file => if (file.rows == 0) null else value(file.summaries(leaf))
    }

    def nanOf(column: Expression): Any = if (column.dataType == FloatType) Float.NaN else Double.NaN

    val calls = statistics.collect { case call: AggregateExpression => call }
    val aggregates = calls.map(_.aggregateFunction).map {
      case Count(Seq(NonNullLiteral(_, _))) => (file: ParquetPageFile) => file.rows
        // In Spark's order, NaN is greater than any other value.
      case Min(column) if isFlat(column) =>
        val nan = nanOf(column)
        ofLeaf(column)(leaf => leaf.bounds.map(_._1).getOrElse(if (leaf.nans > 0) nan else null))
      case Max(column) if isFlat(column) =>
        val nan = nanOf(column)
        ofLeaf(column)(leaf => if (leaf.nans > 0) nan else leaf.bounds.map(_._2).orNull)
      case sum: Sum =>
        sum.child match {
          case CaseWhen(Seq((IsNull(column), IntegerLiteral(1))), Some(IntegerLiteral(0)))
              if !UnsafeEncoding.sqlType(column.dataType).isInstanceOf[StructType] =>
            ofLeaf(column)(_.nullRows)
          case _ => Unsupported(s"no native statistics for $sum")
        }
      case other => Unsupported(s"no native statistics for $other")
    }
    val positions = calls.map(_.resultId).zipWithIndex.toMap
    def evaluable(part: Expression): Expression = part match {
      case call: AggregateExpression =>
        BoundReference(positions(call.resultId), call.dataType, nullable = true)
      case replaceable: RuntimeReplaceable => evaluable(replaceable.replacement)
      case _ => part.mapChildren(evaluable)
    }
    new FileStatistics(evaluable(statistics), aggregates.toList)
  }

  private def isFlat(column: Expression) = !UnsafeEncoding.appliesTo(column.dataType)
}

package dev.bellows.optimizer.stats

import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression, ExprId}

import dev.bellows.scan.ColumnStatistics

/**
 * The estimated row count and column statistics of a plan's output. Estimates only choose between
 * plans that return the same rows, so a bad estimate cannot change a result.
 */
private[bellows] final case class Estimate(rows: Double, columns: Map[ExprId, ColumnStatistics]) {

  /**
   * The statistics of an expression. A value computed from one column is assumed to have as many
   * distinct values as that column.
   */
  def apply(value: Expression): ColumnStatistics = value match {
    case column: Attribute if columns.contains(column.exprId) => columns(column.exprId)
    case _ =>
      val width = value.dataType.defaultSize.toDouble
      value.references.toSeq.flatMap(column => columns.get(column.exprId)) match {
        case Seq(only) => only.copy(width = width, range = None)
        case _ => ColumnStatistics(if (value.foldable) 1 else rows.max(1), rows.max(1), width)
      }
  }

  /** The fraction of the rows of `other` whose `otherKeys` match the `keys` of some row here. */
  def matchedFraction(
      keys: Seq[Expression],
      other: Estimate,
      otherKeys: Seq[Expression]): Double = {
    val pairs = keys.zip(otherKeys).map { case (thisKey, otherKey) =>
      (joinKey(thisKey), other.joinKey(otherKey))
    }
    (pairs.map(_._1.distinct).product.min(rows) / Estimate.pairsPerMatch(pairs)).min(1)
  }

  /**
   * The number of distinct combinations of `keys`. Columns of one table have no more combinations
   * than the table has rows. Two columns are assumed to be from one table if their tables have the
   * same row count.
   */
  def groupCount(keys: Seq[Expression]): Double = {
    val byTable = keys.map(apply).groupBy(_.tableRows).toSeq
    byTable
      .map { case (tableRows, keyColumns) =>
        keyColumns.map(_.distinctValues).product.min(tableRows)
      }
      .product
      .min(rows)
      .max(1)
  }

  def joinKey(value: Expression): Estimate.JoinKey = Estimate.JoinKey(apply(value), rows)

  /**
   * The size of the `output` columns as `UnsafeRow`s, which is what AQE measures. A row has an
   * 8-byte null bitmap, and at least 8 bytes for each field.
   */
  def bytes(output: Seq[Attribute]): Double = rows * (8 + output.map(apply(_).width.max(8)).sum)
}

private[bellows] object Estimate {

  /** One side of an equi-join condition: the key's statistics, and the row count of its input. */
  final case class JoinKey(column: ColumnStatistics, rows: Double) {
    def distinct: Double = column.distinctValues.min(rows).max(1)
  }

  /**
   * The inverse of an equi-join's selectivity: the number of pairs of rows for each pair that
   * matches on all `keys`. The values of the side with fewer of them are assumed to be contained in
   * the other side's, as a fact table's dates lie within the years selected from a calendar.
   */
  def pairsPerMatch(keys: Seq[(JoinKey, JoinKey)]): Double = {
    // A key has as many values as the column with fewer of them has in its whole table, but no
    // fewer than either input has.
    val distinctPerKey = keys.map { case (left, right) =>
      left.column.distinctValues
        .min(right.column.distinctValues)
        .max(left.distinct)
        .max(right.distinct)
    }
    // A composite key cannot have more distinct values than the largest table has rows.
    val tableRows = keys.map(key => key._1.column.tableRows.max(key._2.column.tableRows))
    distinctPerKey.product.min((1.0 +: tableRows).max)
  }
}

package dev.bellows.optimizer.stats

import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression, ExprId}

import dev.bellows.scan.ColumnStatistics

/** A guess at a plan's output. It only ever chooses between plans that give the same rows. */
private[bellows] final case class Estimate(rows: Double, columns: Map[ExprId, ColumnStatistics]) {

  /** A value computed from one column is taken to vary as that does. */
  def apply(value: Expression): ColumnStatistics = value match {
    case column: Attribute if columns.contains(column.exprId) => columns(column.exprId)
    case _ =>
      val width = value.dataType.defaultSize.toDouble
      value.references.toSeq.flatMap(column => columns.get(column.exprId)) match {
        case Seq(only) => only.copy(width = width, range = None)
        case _ => ColumnStatistics(if (value.foldable) 1 else rows.max(1), rows.max(1), width)
      }
  }

  /** The share of `other`'s rows whose keys are among those of these rows. */
  def share(keys: Seq[Expression], other: Estimate, otherKeys: Seq[Expression]): Double = {
    val pairs = keys.zip(otherKeys).map { case (own, theirs) => (key(own), other.key(theirs)) }
    (pairs.map(_._1.distinct).product.min(rows) / Estimate.pairsPerMatch(pairs)).min(1)
  }

  /** Columns are taken to be of one table if their tables are equally long. */
  def groups(keys: Seq[Expression]): Double = {
    val byTable = keys.map(apply).groupBy(_.tableRows).toSeq
    byTable.map { case (most, own) => own.map(_.domain).product.min(most) }.product.min(rows).max(1)
  }

  def key(value: Expression): Estimate.Key = Estimate.Key(apply(value), rows)

  /** Of these columns as `UnsafeRow`s, which is what AQE measures. */
  def bytes(output: Seq[Attribute]): Double = rows * (8 + output.map(apply(_).width.max(8)).sum)
}

private[bellows] object Estimate {

  /** One side of an equality that joins two inputs, and the rows of its input. */
  final case class Key(column: ColumnStatistics, rows: Double) {
    def distinct: Double = column.domain.min(rows).max(1)
  }

  /**
   * One in how many pairs of rows agree on all of these keys. The side with fewer values is taken to
   * lie within the other, as a fact table's dates lie within the years picked from a calendar.
   */
  def pairsPerMatch(keys: Seq[(Key, Key)]): Double = {
    val each = keys.map { case (left, right) =>
      left.column.domain.min(right.column.domain).max(left.distinct).max(right.distinct)
    }
    val combinations = keys.map(key => key._1.column.tableRows.max(key._2.column.tableRows))
    each.product.min((1.0 +: combinations).max)
  }
}

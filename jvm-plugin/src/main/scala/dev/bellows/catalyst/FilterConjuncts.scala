package dev.bellows.catalyst

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._

/** Splits a filter's condition into conjuncts, in the order in which `FilterExec` evaluates them. */
private[bellows] object FilterConjuncts extends PredicateHelper {

  /** Spark tests `IS NOT NULL` just before the first conjunct that reads the column, or else last. */
  def apply(condition: Expression): Seq[Expression] = {
    val (notNull, others) = splitConjunctivePredicates(condition).partition {
      case IsNotNull(argument) => isNullIntolerant(argument)
      case _ => false
    }
    def guards(conjunct: Expression) = notNull.filter(_.children.head match {
      case column: Attribute => conjunct.references.contains(column)
      case _ => false
    })
    val all = others.flatMap(conjunct => guards(conjunct) :+ conjunct) ++ notNull
    val seen = mutable.Set.empty[Expression]
    all.filter(conjunct => !conjunct.deterministic || seen.add(conjunct))
  }

}

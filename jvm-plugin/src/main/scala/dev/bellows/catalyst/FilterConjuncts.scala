package dev.bellows.catalyst

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._

/** Splits a filter condition into conjuncts, in the order in which `FilterExec` evaluates them. */
private[bellows] object FilterConjuncts extends PredicateHelper {

  /**
   * Spark moves each `IS NOT NULL` check to just before the first conjunct that reads its column.
   * The remaining null checks run last.
   */
  def apply(condition: Expression): Seq[Expression] = {
    val (nullChecks, others) = splitConjunctivePredicates(condition).partition {
      case IsNotNull(argument) => isNullIntolerant(argument)
      case _ => false
    }
    def nullChecksFor(conjunct: Expression) = nullChecks.filter(_.children.head match {
      case column: Attribute => conjunct.references.contains(column)
      case _ => false
    })
    val ordered = others.flatMap(conjunct => nullChecksFor(conjunct) :+ conjunct) ++ nullChecks
    // A null check was added before every conjunct that reads its column. Keep only the first copy.
    val seen = mutable.Set.empty[Expression]
    ordered.filter(conjunct => !conjunct.deterministic || seen.add(conjunct))
  }
}

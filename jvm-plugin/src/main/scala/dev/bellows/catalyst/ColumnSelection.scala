package dev.bellows.catalyst

import org.apache.spark.sql.catalyst.expressions.{Attribute, Expression}
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, Project}
import org.apache.spark.sql.execution.{ProjectExec, SparkPlan}

/** Matches a projection that only selects columns and computes nothing. Extracts its child. */
private[bellows] object ColumnSelection {
  def areColumns(expressions: Seq[Expression]): Boolean =
    expressions.forall(_.isInstanceOf[Attribute])

  def unapply(plan: LogicalPlan): Option[LogicalPlan] = plan match {
    case Project(columns, child) if areColumns(columns) => Some(child)
    case _ => None
  }

  def unapply(plan: SparkPlan): Option[SparkPlan] = plan match {
    case ProjectExec(columns, child) if areColumns(columns) => Some(child)
    case _ => None
  }
}

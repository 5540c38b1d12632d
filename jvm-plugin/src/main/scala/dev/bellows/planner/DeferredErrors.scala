package dev.bellows.planner

import org.apache.spark.sql.catalyst.expressions.AttributeSet
import org.apache.spark.sql.execution.{FilterExec, GenerateExec, ProjectExec, SparkPlan}
import org.apache.spark.sql.execution.joins.{BroadcastHashJoinExec, BroadcastNestedLoopJoinExec}

import dev.bellows.exec.BellowsOperatorExec
import dev.bellows.plan.{DryWriter, Streamed}

/**
 * Keeps a projection that can fail on the same side as the operator that drops its rows.
 * {{{
 *   BroadcastHashJoin <- BellowsProject(a / b)  =>  BroadcastHashJoin <- Project(a / b)
 * }}}
 * Spark's generated code computes a column at its first use, so a row that is dropped before then
 * does not raise. A batch has all its columns computed.
 */
private[planner] object DeferredErrors {

  /** The child whose rows pass through the node in Spark's generated loop. */
  private def streamed(node: SparkPlan): Option[SparkPlan] = node match {
    case native: BellowsOperatorExec => streamed(native.original)
    case _: FilterExec | _: ProjectExec | _: GenerateExec => node.children.headOption
    case join: BroadcastHashJoinExec => Some(Streamed(join, join.buildSide))
    case join: BroadcastNestedLoopJoinExec => Some(Streamed(join, join.buildSide))
    case _ => None
  }

  /** Whether a native projection in the node's loop has a column, not among `used`, that can fail. */
  private def defers(node: SparkPlan, used: AttributeSet): Boolean = streamed(node).exists {
    child =>
      val fails = child match {
        case BellowsOperatorExec(ProjectExec(columns, input), _, _) =>
          // Spark computes a non-deterministic column at once.
          val unused =
            columns.filter(column => column.deterministic && !used.contains(column.toAttribute))
          new DryWriter(node.conf).canFail(unused, input.output)
        case _ => false
      }
      fails || defers(child, used)
  }

  /**
   * The library computes the probe side's columns once a key matches, and so before a condition.
   * It computes a generator's input whether or not that has elements.
   */
  def wouldRaiseEarly(node: SparkPlan): Boolean = {
    val condition = node match {
      case join: BroadcastHashJoinExec => join.condition
      case join: BroadcastNestedLoopJoinExec => join.condition
      case _ => None
    }
    (condition.isDefined || node.isInstanceOf[GenerateExec]) && defers(node, node.references)
  }

  /** For a node that stays on Spark. */
  def keep(node: SparkPlan): SparkPlan =
    if (!defers(node, AttributeSet.empty)) node
    else {
      val child = streamed(node).get
      val onSpark = child match {
        case native: BellowsOperatorExec =>
          Conversion.decline(native.original, "Spark may drop rows before it computes a column")
          native.original
        case other => other
      }
      node.mapChildren(each => if (each eq child) keep(onSpark) else each)
    }
}

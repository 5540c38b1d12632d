package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions.{Expression, SortOrder}
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.aggregate.BaseAggregateExec
import org.apache.spark.sql.execution.joins.BaseJoinExec
import org.apache.spark.sql.execution.window.{WindowExec, WindowGroupLimitExec}

import dev.bellows.catalyst.FilterConjuncts
import dev.bellows.proto

/**
 * What the converter has decided about an operator, beyond what Spark's node says.
 *
 * @param buildLeft
 *   whether the left side is the build side, for a join on which Spark has chosen none
 * @param keepsRowOrder
 *   whether an `Expand` must emit its rows in Spark's order, and not one projection at a time
 */
final case class OperatorOptions(buildLeft: Boolean = false, keepsRowOrder: Boolean = false)

/** Writes any Spark operator other than a scan: the simple ones here, and the rest by their writers. */
private[bellows] object OperatorWriter {
  def write(node: SparkPlan, options: OperatorOptions, writer: PlanWriter): OperatorRef =
    node match {
      case range: RangeExec =>
        val written = writer.add(Nil, range.output)((to, _) =>
          to.setRange(proto.Range.newBuilder.setStep(range.step)))
        writer.leaves(written.index) = range
        written
      case filter: FilterExec =>
        this.filter(writer.child(filter.child), filter.condition, writer).copy(output = node.output)
      case project: ProjectExec =>
        writer.add(Seq(writer.child(project.child)), node.output) { (operator, exprs) =>
          operator.setProject(
            proto.Project.newBuilder.addAllOutputs(exprs.all(project.projectList)))
          exprs.hoistRepeated(project.projectList)
        }
      case aggregate: BaseAggregateExec => AggregateWriter.write(aggregate, writer)
      case join: BaseJoinExec => JoinWriter.write(join, options.buildLeft, writer)
      case generate: GenerateExec => GenerateWriter.write(generate, writer)
      case window: WindowExec => WindowWriter.write(window, writer)
      case limit: WindowGroupLimitExec => WindowWriter.write(limit, writer)
      case sort: SortExec =>
        SortWriter.write(writer.child(sort.child), sort.sortOrder, None, writer)
      case limit: LocalLimitExec => this.limit(writer.child(limit.child), 0, limit.limit, writer)
      case limit: GlobalLimitExec =>
        this.limit(writer.child(limit.child), limit.offset, limit.limit, writer)
      case top: TakeOrderedAndProjectExec =>
        def first(rows: OperatorRef, to: PlanWriter) =
          SortWriter.write(rows, top.sortOrder, Some(top.limit), to)
        // Spark pulls no more than the limit from input that is in order, and a later row may throw.
        def ofTask(each: PlanWriter) =
          if (SortOrder.orderingSatisfies(top.child.outputOrdering, top.sortOrder))
            limit(each.child(top.child), 0, top.limit, each)
          else first(each.child(top.child), each)
        val sorted = first(writer.gathered(ofTask), writer)
        writer.project(limit(sorted, top.offset, top.limit, writer), top.projectList, node.output)
      case expand: ExpandExec =>
        writer.add(Seq(writer.child(expand.child)), node.output) { (operator, exprs) =>
          val all = proto.Expand.newBuilder.setKeepsOrder(options.keepsRowOrder)
          expand.projections.foreach(each =>
            all.addProjections(proto.Project.newBuilder.addAllOutputs(exprs.all(each))))
          operator.setExpand(all)
        }
      case _ => Unsupported(s"no native operator for ${node.nodeName}")
    }

  def filter(child: OperatorRef, condition: Expression, writer: PlanBuilder): OperatorRef =
    writer.add(Seq(child), child.output) { (operator, exprs) =>
      operator.setFilter(
        proto.Filter.newBuilder.addAllConjuncts(exprs.all(FilterConjuncts(condition))))
    }

  /** Spark's limit counts the rows that the offset skips, and is negative if there is none. */
  private def limit(
      child: OperatorRef,
      offset: Int,
      limit: Int,
      writer: PlanBuilder): OperatorRef = {
    val range = proto.Limit.newBuilder.setStart(offset.toLong)
    if (limit >= 0) range.setEnd(limit.toLong)
    writer.add(Seq(child), child.output)((operator, _) => operator.setLimit(range))
  }
}

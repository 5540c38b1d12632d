package dev.bellows.plan

import scala.collection.mutable

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.aggregate.{
  BaseAggregateExec,
  HashAggregateExec,
  ObjectHashAggregateExec,
  SortAggregateExec
}
import org.apache.spark.sql.execution.datasources.WriteFilesExec
import org.apache.spark.sql.execution.exchange.{BroadcastExchangeExec, ShuffleExchangeExec}
import org.apache.spark.sql.execution.joins._
import org.apache.spark.sql.execution.window.{WindowExec, WindowGroupLimitExec}

import dev.bellows.analysis.{MarkObserved, Visibility}
import dev.bellows.proto

/** Which of Spark's operators have a native form, and how the simple ones are written. */
private[bellows] object Operators extends PredicateHelper {

  /** Each operator's native name, which follows `Bellows` in a plan. */
  val names: Map[Class[_], String] = Map(
    classOf[BroadcastExchangeExec] -> "BroadcastExchange",
    classOf[BroadcastHashJoinExec] -> "BroadcastHashJoin",
    classOf[BroadcastNestedLoopJoinExec] -> "BroadcastNestedLoopJoin",
    classOf[CartesianProductExec] -> "CartesianProduct",
    classOf[CoalesceExec] -> "Coalesce",
    classOf[ExpandExec] -> "Expand",
    classOf[FileSourceScanExec] -> "Scan",
    classOf[FilterExec] -> "Filter",
    classOf[GenerateExec] -> "Generate",
    classOf[GlobalLimitExec] -> "GlobalLimit",
    classOf[HashAggregateExec] -> "HashAggregate",
    classOf[LocalLimitExec] -> "LocalLimit",
    classOf[ObjectHashAggregateExec] -> "HashAggregate",
    classOf[ProjectExec] -> "Project",
    classOf[RangeExec] -> "Range",
    classOf[ShuffledHashJoinExec] -> "ShuffledHashJoin",
    classOf[ShuffleExchangeExec] -> "Exchange",
    classOf[SortAggregateExec] -> "HashAggregate",
    classOf[SortExec] -> "Sort",
    classOf[SortMergeJoinExec] -> "ShuffledHashJoin",
    classOf[TakeOrderedAndProjectExec] -> "TakeOrderedAndProject",
    classOf[UnionExec] -> "Union",
    classOf[WindowExec] -> "Window",
    classOf[WindowGroupLimitExec] -> "WindowGroupLimit",
    classOf[WriteFilesExec] -> "WriteFiles"
  )

  /** `buildLeft` is the planner's choice for a join on which Spark has made none. */
  def write(node: SparkPlan, buildLeft: Boolean, writer: PlanWriter): Written = node match {
    case scan: FileSourceScanExec => Scans.write(scan, writer)
    case range: RangeExec =>
      val written = writer.add(Nil, range.output)((to, _) =>
        to.setRange(proto.Range.newBuilder.setStep(range.step)))
      writer.reads(written.index, range)
      written
    case filter: FilterExec =>
      this.filter(writer.child(filter.child), filter.condition, writer).copy(output = node.output)
    case project: ProjectExec =>
      writer.add(Seq(writer.child(project.child)), node.output) { (operator, exprs) =>
        operator.setProject(proto.Project.newBuilder.addAllOutputs(exprs.all(project.projectList)))
        exprs.hoistRepeated(project.projectList)
      }
    case aggregate: BaseAggregateExec => Aggregates.write(aggregate, writer)
    case join: BaseJoinExec => Joins.write(join, buildLeft, writer)
    case generate: GenerateExec => Generators.write(generate, writer)
    case window: WindowExec => Windows.write(window, writer)
    case limit: WindowGroupLimitExec => Windows.write(limit, writer)
    case sort: SortExec => this.sort(writer.child(sort.child), sort.sortOrder, None, writer)
    case limit: LocalLimitExec => this.limit(writer.child(limit.child), 0, limit.limit, writer)
    case limit: GlobalLimitExec =>
      this.limit(writer.child(limit.child), limit.offset, limit.limit, writer)
    case top: TakeOrderedAndProjectExec =>
      def first(rows: Written, to: PlanWriter) = sort(rows, top.sortOrder, Some(top.limit), to)
      // Spark pulls no more than the limit from input that is in order, and a later row may throw.
      def ofTask(each: PlanWriter) =
        if (SortOrder.orderingSatisfies(top.child.outputOrdering, top.sortOrder))
          limit(each.child(top.child), 0, top.limit, each)
        else first(each.child(top.child), each)
      val sorted = first(writer.gathered(ofTask), writer)
      writer.project(limit(sorted, top.offset, top.limit, writer), top.projectList, node.output)
    case expand: ExpandExec =>
      writer.add(Seq(writer.child(expand.child)), node.output) { (operator, exprs) =>
        val keepsOrder = MarkObserved.of(expand).order != Visibility.Hidden
        val all = proto.Expand.newBuilder.setKeepsOrder(keepsOrder)
        expand.projections.foreach(each =>
          all.addProjections(proto.Project.newBuilder.addAllOutputs(exprs.all(each))))
        operator.setExpand(all)
      }
    case _ => Unsupported(s"no native operator for ${node.nodeName}")
  }

  /** Spark tests that a column is not null just before the first conjunct that reads it, or else last. */
  def conjuncts(condition: Expression): Seq[Expression] = {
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

  def filter(child: Written, condition: Expression, writer: PlanWriter): Written =
    writer.add(Seq(child), child.output) { (operator, exprs) =>
      operator.setFilter(proto.Filter.newBuilder.addAllConjuncts(exprs.all(conjuncts(condition))))
    }

  def sortKeys(order: Seq[SortOrder], columns: Seq[Int]): java.util.List[proto.SortKey] = {
    val keys = order.zip(columns).map { case (key, column) =>
      val builder =
        proto.SortKey.newBuilder.setColumn(column).setDescending(key.direction == Descending)
      builder.setNullsFirst(key.nullOrdering == NullsFirst).build
    }
    java.util.Arrays.asList(keys: _*)
  }

  /** Spark computes a later key only for rows that tie, and must not be outdone in errors. */
  def withSortKeys(
      child: Written,
      order: Seq[SortOrder],
      writer: PlanWriter): (Written, Seq[Int]) = {
    val keys = order.map(_.child)
    Unsupported.when(
      writer.canFail(keys.drop(1), child.output),
      "a sort key after the first can raise an error")
    writer.withKeys(child, keys)
  }

  def sort(
      child: Written,
      order: Seq[SortOrder],
      limit: Option[Int],
      writer: PlanWriter): Written = {
    val (keyed, columns) = withSortKeys(child, order, writer)
    val sort = proto.Sort.newBuilder.addAllKeys(sortKeys(order, columns))
    limit.foreach(rows => sort.setLimit(rows.toLong))
    val sorted = writer.add(Seq(keyed), keyed.output)((operator, _) => operator.setSort(sort))
    writer.select(sorted, child.output.indices, child.output)
  }

  /** Spark's limit counts the rows that the offset skips, and is negative if there is none. */
  private def limit(child: Written, offset: Int, limit: Int, writer: PlanWriter): Written = {
    val range = proto.Limit.newBuilder.setStart(offset.toLong)
    if (limit >= 0) range.setEnd(limit.toLong)
    writer.add(Seq(child), child.output)((operator, _) => operator.setLimit(range))
  }
}

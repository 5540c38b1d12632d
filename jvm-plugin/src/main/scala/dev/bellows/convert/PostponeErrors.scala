package dev.bellows.convert

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenFallback
import org.apache.spark.sql.catalyst.optimizer.{BuildLeft, BuildSide => BuiltSide}
import org.apache.spark.sql.catalyst.plans.{FullOuter, InnerLike, RightOuter}
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.aggregate.{HashAggregateExec, SortAggregateExec}
import org.apache.spark.sql.execution.joins.{BaseJoinExec, BroadcastNestedLoopJoinExec, HashJoin}

import dev.bellows.cache.CacheSerializer
import dev.bellows.catalyst.{FilterConjuncts, StreamedSide}
import dev.bellows.scan.ScanWriter
import dev.bellows.serde.CanThrow

/**
 * Computes a column that can throw where Spark's generated code would first use it.
 * {{{
 *   Sample <- Project(k, a / b AS q)  =>  Project(k, a / b AS q) <- Sample <- Project(k, a, b)
 * }}}
 * Within whole-stage code a projection only defines its columns, so a row that a filter, join, sample,
 * limit or generator drops before their use does not throw. A batch has all of its columns computed.
 * Carrying a column's inputs in its place gives Spark's errors wherever batches are made: between
 * native segments, in spills, and between native operators and Spark's.
 */
private[convert] object PostponeErrors {

  /** A plan without some of its columns, and those columns in terms of what it yields instead. */
  private final case class Partial(plan: SparkPlan, postponed: Seq[Alias]) {
    def inlined(column: NamedExpression): NamedExpression = {
      val byId = postponed.map(own => own.exprId -> own).toMap
      column match {
        case attribute: Attribute => byId.getOrElse(attribute.exprId, attribute)
        case _ =>
          column
            .transformUp {
              case own: Attribute if byId.contains(own.exprId) => byId(own.exprId).child
            }
            .asInstanceOf[NamedExpression]
      }
    }

    /** Computes the postponed columns that are in `wanted`, and keeps all of the plan's own. */
    def computing(wanted: AttributeSet): Partial = postponed.partition(wanted.contains) match {
      case (Seq(), _) => this
      case (due, rest) => Partial(ProjectExec(plan.output ++ due, plan), rest)
    }
  }

  def apply(plan: SparkPlan): SparkPlan = whole(plan)

  private def whole(node: SparkPlan): SparkPlan = without(node, AttributeSet.empty) match {
    case Partial(plan, _) if plan.output.corresponds(node.output)(_.exprId == _.exprId) => plan
    case partial => ProjectExec(node.output.map(partial.inlined), partial.plan)
  }

  /** For a parent that reads the columns `used` of every row. */
  private def having(node: SparkPlan, used: AttributeSet): Partial =
    without(node, node.outputSet -- used).computing(used)

  /** A projection or aggregate postpones only columns that are `unused`. Other nodes pass on any. */
  private def without(node: SparkPlan, unused: AttributeSet): Partial = node match {
    case _ if !isGenerated(node) => Partial(node.mapChildren(whole), Nil)
    case project: ProjectExec =>
      // Spark computes an input first if the projection reads it more than once.
      val reads = project.projectList.flatMap(_.collect { case column: Attribute => column })
      val repeated = AttributeSet(reads.groupBy(_.exprId).values.flatMap(_.drop(1)))
      val input = having(project.child, repeated)
      split(project, project.projectList.map(input.inlined), unused)(ProjectExec(_, input.plan))
    case aggregate: HashAggregateExec =>
      split(aggregate, aggregate.resultExpressions, unused)(columns =>
        aggregate.copy(resultExpressions = columns, child = whole(aggregate.child)))
    case aggregate: SortAggregateExec =>
      split(aggregate, aggregate.resultExpressions, unused)(columns =>
        aggregate.copy(resultExpressions = columns, child = whole(aggregate.child)))
    case filter: FilterExec if CacheSerializer.isScan(filter.child) =>
      Partial(boundsFirst(filter), Nil)
    case filter: FilterExec => throughFilter(filter)
    case union: UnionExec => throughUnion(union, unused)
    case generate: GenerateExec =>
      val input = having(generate.child, generate.generator.references)
      val kept = generate.requiredChildOutput.filter(input.plan.outputSet.contains) ++
        AttributeSet(input.postponed.map(_.child))
      val moved = generate.copy(requiredChildOutput = kept.distinct, child = input.plan)
      input.copy(plan = standingFor(generate, moved))
    case _ =>
      streamedChild(node).fold(Partial(node.mapChildren(whole), Nil)) { streamed =>
        val input = having(streamed, node.references)
        input.copy(plan = node.mapChildren(own => if (own eq streamed) input.plan else whole(own)))
      }
  }

  /** Spark computes all the columns of the rows that an operator outside whole-stage code reads. */
  private def isGenerated(node: SparkPlan) = node match {
    case generated: CodegenSupport =>
      generated.supportCodegen && !node.expressions.exists(_.exists {
        case _: LeafExpression => false
        case part => part.isInstanceOf[CodegenFallback]
      })
    case _ => false
  }

  /** The child whose columns an operator passes on, uncomputed unless it reads them itself. */
  private def streamedChild(node: SparkPlan): Option[SparkPlan] = node match {
    case _: SampleExec | _: BaseLimitExec => node.children.headOption
    case join: HashJoin => neverPadded(join, join.buildSide)
    case join: BroadcastNestedLoopJoinExec => neverPadded(join, join.buildSide)
    case _ => None
  }

  /** A join's streamed side, unless an outer join may pad its columns with nulls. */
  private def neverPadded(join: BaseJoinExec, built: BuiltSide) = Shim.when(join.joinType match {
    case _: InnerLike => true
    case FullOuter => false
    case other => (other == RightOuter) == (built == BuildLeft)
  })(StreamedSide(join, built))

  /** Postpones those of a node's columns that are unused and can throw. */
  private def split(node: SparkPlan, columns: Seq[NamedExpression], unused: AttributeSet)(
      yielding: Seq[NamedExpression] => SparkPlan): Partial = {
    val postponed = columns.collect {
      case column: Alias
          if unused.contains(column) && column.deterministic &&
            CanThrow(Seq(column), node.conf) =>
        column
    }
    val computed = columns.filterNot(column => postponed.exists(_ eq column))
    val inputs = AttributeSet(postponed.map(_.child)) -- computed.map(_.toAttribute)
    Partial(standingFor(node, yielding(computed ++ inputs.toSeq)), postponed)
  }

  private def standingFor(node: SparkPlan, changed: SparkPlan): SparkPlan =
    if (changed == node) node
    else {
      changed.copyTagsFrom(node)
      changed
    }

  /**
   * Spark skips a cached batch by its bounds, and so never tests its rows. Our batches end at other
   * rows, so a conjunct that can throw waits for those that could have ruled the row out.
   */
  private def boundsFirst(filter: FilterExec): SparkPlan = {
    val conjuncts = FilterConjuncts(filter.condition)
    val guards = ScanWriter.guarding(conjuncts, filter.conf)
    if (guards.isEmpty || !filter.condition.deterministic) filter
    else
      standingFor(filter, filter.copy(condition = (guards ++ conjuncts.diff(guards)).reduce(And)))
  }

  /** Spark computes the columns of each conjunct only for rows that have passed those before it. */
  private def throughFilter(filter: FilterExec): Partial = {
    def filtered(input: Partial, conjuncts: Seq[Expression]): Partial =
      if (conjuncts.isEmpty) input
      else {
        val ready = input.computing(conjuncts.head.references)
        val (now, later) = conjuncts.span(_.references.subsetOf(ready.plan.outputSet))
        val tested = standingFor(filter, FilterExec(now.reduce(And), ready.plan))
        filtered(ready.copy(plan = tested), later)
      }

    val conjuncts = FilterConjuncts(filter.condition)
    val input = having(filter.child, conjuncts.head.references)
    if (filter.references.subsetOf(input.plan.outputSet))
      input.copy(plan = filter.withNewChildren(Seq(input.plan)))
    else filtered(input, conjuncts)
  }

  /**
   * Each child yields its number, and the inputs of every child's postponed columns, of which only its
   * own are not null. A postponed column then chooses its expression by the number.
   */
  private def throughUnion(union: UnionExec, unused: AttributeSet): Partial = {
    val open = union.output.indices.filter(index => unused.contains(union.output(index)))
    val inputs = union.children.map(child => without(child, AttributeSet(open.map(child.output))))
    val columns =
      union.children.zip(inputs).map { case (child, own) => child.output.map(own.inlined) }
    val late = open.filter(index => columns.exists(_(index).isInstanceOf[Alias]))
    if (late.isEmpty) {
      val children = columns.zip(inputs).map { case (own, input) =>
        if (input.plan.output.corresponds(own)(_.exprId == _.exprId)) input.plan
        else ProjectExec(own, input.plan)
      }
      Partial(union.withNewChildren(children), Nil)
    } else {
      val carried = columns.map(own => AttributeSet(late.map(own)).toSeq)
      val padded = carried.map(_.map(column => AttributeReference(column.name, column.dataType)()))
      val branch = AttributeReference("branch", Literal(0).dataType)()
      val direct = union.output.indices.diff(late)
      val children = inputs.indices.map { child =>
        val values = Literal(child) +: carried.indices.flatMap { other =>
          carried(other).map(column =>
            if (other == child) column else Literal(null, column.dataType))
        }
        val added = values.zip(branch +: padded.flatten).map { case (value, column) =>
          if (child == 0) Alias(value, column.name)(column.exprId) else Alias(value, column.name)()
        }
        ProjectExec(direct.map(columns(child)) ++ added, inputs(child).plan)
      }
      val postponed = late.map { index =>
        val cases = inputs.indices.map { child =>
          val moved = AttributeMap(carried(child).zip(padded(child)))
          val value = columns(child)(index) match {
            case Alias(computed, _) => computed
            case plain => plain
          }
          EqualTo(branch, Literal(child)) -> value.transformUp { case own: Attribute => moved(own) }
        }
        val column = union.output(index)
        Alias(CaseWhen(cases.init, cases.last._2), column.name)(column.exprId)
      }
      Partial(standingFor(union, UnionExec(children)), postponed)
    }
  }
}

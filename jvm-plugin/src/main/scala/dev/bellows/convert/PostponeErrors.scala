package dev.bellows.convert

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenFallback
import org.apache.spark.sql.catalyst.optimizer.{BuildLeft, BuildSide}
import org.apache.spark.sql.catalyst.plans.{FullOuter, InnerLike, RightOuter}
import org.apache.spark.sql.execution._
import org.apache.spark.sql.execution.aggregate.{HashAggregateExec, SortAggregateExec}
import org.apache.spark.sql.execution.joins.{BaseJoinExec, BroadcastNestedLoopJoinExec, HashJoin}

import dev.bellows.cache.CacheSerializer
import dev.bellows.catalyst.{FilterConjuncts, StreamedSide}
import dev.bellows.scan.ScanWriter
import dev.bellows.serde.CanThrow

/**
 * Moves a column that can throw up to the operator where Spark's generated code would first use it.
 * {{{
 *   Sample                              Project k, a / b AS q
 *     Project k, a / b AS q     =>        Sample
 *                                           Project k, a, b
 * }}}
 * In whole-stage codegen a projection only defines its columns, and each is computed at its first
 * use. If a filter, join, sample, limit or generator drops a row before then, the row does not
 * throw. A batch, in contrast, has all of its columns computed. Carrying a column's inputs in place
 * of the column gives Spark's errors wherever batches are built: between native segments, in
 * spills, and between native operators and Spark's.
 *
 * Moving a column would be unsound if it were non-deterministic, or if an outer join padded its
 * inputs with nulls.
 */
private[convert] object PostponeErrors {

  /** A plan that no longer computes the `postponed` columns, and outputs their inputs instead. */
  private final case class IncompletePlan(plan: SparkPlan, postponed: Seq[Alias]) {

    /** Replaces each reference to a postponed column by the expression that computes it. */
    def inlined(column: NamedExpression): NamedExpression = {
      val byId = postponed.map(alias => alias.exprId -> alias).toMap
      column match {
        case attribute: Attribute => byId.getOrElse(attribute.exprId, attribute)
        case _ =>
          column
            .transformUp {
              case input: Attribute if byId.contains(input.exprId) => byId(input.exprId).child
            }
            .asInstanceOf[NamedExpression]
      }
    }

    /** Adds a projection that appends the postponed columns in `wanted` to the plan's output. */
    def computing(wanted: AttributeSet): IncompletePlan =
      postponed.partition(wanted.contains) match {
        case (Seq(), _) => this
        case (needed, rest) => IncompletePlan(ProjectExec(plan.output ++ needed, plan), rest)
      }
  }

  def apply(plan: SparkPlan): SparkPlan = withAllColumns(plan)

  /** Rewrites `node` for a parent that needs all of its columns. */
  private def withAllColumns(node: SparkPlan): SparkPlan =
    postponing(node, AttributeSet.empty) match {
      case IncompletePlan(plan, _) if plan.output.corresponds(node.output)(_.exprId == _.exprId) =>
        plan
      case incomplete => ProjectExec(node.output.map(incomplete.inlined), incomplete.plan)
    }

  /** Rewrites `node` for a parent that reads the `used` columns of every row. */
  private def withColumns(node: SparkPlan, used: AttributeSet): IncompletePlan =
    postponing(node, node.outputSet -- used).computing(used)

  /**
   * Rewrites `node`, and leaves its postponed columns for the caller to compute. A projection or
   * aggregate postpones only columns in `mayPostpone`. A filter, join, limit, sample or generator
   * ignores that set, and may postpone any column that it does not read itself.
   */
  private def postponing(node: SparkPlan, mayPostpone: AttributeSet): IncompletePlan = node match {
    case _ if !usesCodegen(node) => IncompletePlan(node.mapChildren(withAllColumns), Nil)
    case project: ProjectExec =>
      // Spark computes an input column eagerly if the projection reads it more than once.
      val reads = project.projectList.flatMap(_.collect { case column: Attribute => column })
      val repeated = AttributeSet(reads.groupBy(_.exprId).values.flatMap(_.drop(1)))
      val input = withColumns(project.child, repeated)
      postponeThrowing(project, project.projectList.map(input.inlined), mayPostpone)(
        ProjectExec(_, input.plan))
    case aggregate: HashAggregateExec =>
      postponeThrowing(aggregate, aggregate.resultExpressions, mayPostpone)(columns =>
        aggregate.copy(resultExpressions = columns, child = withAllColumns(aggregate.child)))
    case aggregate: SortAggregateExec =>
      postponeThrowing(aggregate, aggregate.resultExpressions, mayPostpone)(columns =>
        aggregate.copy(resultExpressions = columns, child = withAllColumns(aggregate.child)))
    case filter: FilterExec if CacheSerializer.isScan(filter.child) =>
      IncompletePlan(withGuardsFirst(filter), Nil)
    case filter: FilterExec => throughFilter(filter)
    case union: UnionExec => throughUnion(union, mayPostpone)
    case generate: GenerateExec =>
      val input = withColumns(generate.child, generate.generator.references)
      val passedOn = generate.requiredChildOutput.filter(input.plan.outputSet.contains) ++
        AttributeSet(input.postponed.map(_.child))
      val rewritten = generate.copy(requiredChildOutput = passedOn.distinct, child = input.plan)
      input.copy(plan = withTagsOf(generate, rewritten))
    case _ =>
      streamedChild(node).fold(IncompletePlan(node.mapChildren(withAllColumns), Nil)) { streamed =>
        val input = withColumns(streamed, node.references)
        input.copy(plan = node.mapChildren(child =>
          if (child eq streamed) input.plan else withAllColumns(child)))
      }
  }

  /**
   * Whether Spark runs `node` in whole-stage codegen. Any other operator reads rows whose columns
   * have all been computed.
   */
  private def usesCodegen(node: SparkPlan) = node match {
    case generated: CodegenSupport =>
      generated.supportCodegen && !node.expressions.exists(_.exists {
        case _: LeafExpression => false
        case part => part.isInstanceOf[CodegenFallback]
      })
    case _ => false
  }

  /**
   * The child whose columns can stay uncomputed through `node`. Spark's code for `node` computes
   * only the columns that `node` reads.
   */
  private def streamedChild(node: SparkPlan): Option[SparkPlan] = node match {
    case _: SampleExec | _: BaseLimitExec => node.children.headOption
    case join: HashJoin => unpaddedStreamedSide(join, join.buildSide)
    case join: BroadcastNestedLoopJoinExec => unpaddedStreamedSide(join, join.buildSide)
    case _ => None
  }

  /** A join's streamed side, unless an outer join may pad its columns with nulls. */
  private def unpaddedStreamedSide(join: BaseJoinExec, buildSide: BuildSide) =
    Shim.when(join.joinType match {
      case _: InnerLike => true
      case FullOuter => false
      // A right outer join never pads its right side, and the other types never pad their left
      // side. That unpadded side must be the streamed side.
      case other => (other == RightOuter) == (buildSide == BuildLeft)
    })(StreamedSide(join, buildSide))

  /**
   * Postpones those of a node's `columns` that are in `mayPostpone` and can throw. `rebuild` makes
   * a copy of the node that outputs the columns it is given.
   */
  private def postponeThrowing(
      node: SparkPlan,
      columns: Seq[NamedExpression],
      mayPostpone: AttributeSet)(rebuild: Seq[NamedExpression] => SparkPlan): IncompletePlan = {
    val postponed = columns.collect {
      case column: Alias
          if mayPostpone.contains(column) && column.deterministic &&
            CanThrow(Seq(column), node.conf) =>
        column
    }
    val computed = columns.filterNot(column => postponed.exists(_ eq column))
    val inputs = AttributeSet(postponed.map(_.child)) -- computed.map(_.toAttribute)
    IncompletePlan(withTagsOf(node, rebuild(computed ++ inputs.toSeq)), postponed)
  }

  /** Returns `changed` with the tags of `node`, or `node` itself if the two are equal. */
  private def withTagsOf(node: SparkPlan, changed: SparkPlan): SparkPlan =
    if (changed == node) node
    else {
      changed.copyTagsFrom(node)
      changed
    }

  /**
   * Reorders a filter over a cached table. Spark skips a cached batch by its minimum and maximum
   * values, and never evaluates the filter on those rows. Bellows's cached batches have different
   * boundaries, so Bellows may read rows that Spark skips. The conjuncts that Spark could skip by
   * therefore go first: `1 div x > 0 AND y = 5` becomes `y = 5 AND 1 div x > 0`.
   */
  private def withGuardsFirst(filter: FilterExec): SparkPlan = {
    val conjuncts = FilterConjuncts(filter.condition)
    val guards = ScanWriter.guardingFilters(conjuncts, filter.conf)
    if (guards.isEmpty || !filter.condition.deterministic) filter
    else
      withTagsOf(filter, filter.copy(condition = (guards ++ conjuncts.diff(guards)).reduce(And)))
  }

  /**
   * Splits a filter wherever a conjunct reads a postponed column. Spark computes the columns of
   * each conjunct only for the rows that have passed the earlier conjuncts.
   */
  private def throughFilter(filter: FilterExec): IncompletePlan = {
    def filtered(input: IncompletePlan, conjuncts: Seq[Expression]): IncompletePlan =
      if (conjuncts.isEmpty) input
      else {
        val ready = input.computing(conjuncts.head.references)
        val (now, later) = conjuncts.span(_.references.subsetOf(ready.plan.outputSet))
        val tested = withTagsOf(filter, FilterExec(now.reduce(And), ready.plan))
        filtered(ready.copy(plan = tested), later)
      }

    val conjuncts = FilterConjuncts(filter.condition)
    val input = withColumns(filter.child, conjuncts.head.references)
    if (filter.references.subsetOf(input.plan.outputSet))
      input.copy(plan = filter.withNewChildren(Seq(input.plan)))
    else filtered(input, conjuncts)
  }

  /**
   * Postpones columns past a union, whose children may compute the same column in different ways.
   *
   * Each child outputs its index as `branch`. It also outputs the inputs of every child's postponed
   * columns, with nulls for those of the other children. Above the union, a postponed column is a
   * `CASE` on `branch` that picks the expression of the row's child.
   */
  private def throughUnion(union: UnionExec, mayPostpone: AttributeSet): IncompletePlan = {
    val postponableIndices =
      union.output.indices.filter(index => mayPostpone.contains(union.output(index)))
    val inputs =
      union.children.map(child =>
        postponing(child, AttributeSet(postponableIndices.map(child.output))))
    // For each child, the expressions of the union's columns.
    val columns =
      union.children.zip(inputs).map { case (child, input) => child.output.map(input.inlined) }
    val postponedIndices =
      postponableIndices.filter(index => columns.exists(_(index).isInstanceOf[Alias]))
    if (postponedIndices.isEmpty) {
      val children = columns.zip(inputs).map { case (childColumns, input) =>
        if (input.plan.output.corresponds(childColumns)(_.exprId == _.exprId)) input.plan
        else ProjectExec(childColumns, input.plan)
      }
      IncompletePlan(union.withNewChildren(children), Nil)
    } else {
      // For each child, the inputs of its postponed columns, and the union's nullable columns that
      // carry them.
      val carriedInputs =
        columns.map(childColumns => AttributeSet(postponedIndices.map(childColumns)).toSeq)
      val carriers =
        carriedInputs.map(_.map(column => AttributeReference(column.name, column.dataType)()))
      val branch = AttributeReference("branch", Literal(0).dataType)()
      val computedIndices = union.output.indices.diff(postponedIndices)
      val children = inputs.indices.map { child =>
        val values = Literal(child) +: carriedInputs.indices.flatMap { other =>
          carriedInputs(other).map(column =>
            if (other == child) column else Literal(null, column.dataType))
        }
        val added = values.zip(branch +: carriers.flatten).map { case (value, column) =>
          // A union takes its output attributes from its first child, so that child defines the
          // ids.
          if (child == 0) Alias(value, column.name)(column.exprId) else Alias(value, column.name)()
        }
        ProjectExec(computedIndices.map(columns(child)) ++ added, inputs(child).plan)
      }
      val postponed = postponedIndices.map { index =>
        val cases = inputs.indices.map { child =>
          val toCarrier = AttributeMap(carriedInputs(child).zip(carriers(child)))
          val value = columns(child)(index) match {
            case Alias(computed, _) => computed
            case attribute => attribute
          }
          EqualTo(branch, Literal(child)) -> value.transformUp { case input: Attribute =>
            toCarrier(input)
          }
        }
        val column = union.output(index)
        // The last child needs no test of `branch`, so its value is the `ELSE`.
        Alias(CaseWhen(cases.init, cases.last._2), column.name)(column.exprId)
      }
      IncompletePlan(withTagsOf(union, UnionExec(children)), postponed)
    }
  }
}

package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression
import org.apache.spark.sql.catalyst.plans.InnerLike
import org.apache.spark.sql.catalyst.plans.logical._
import org.apache.spark.sql.execution.datasources.{HadoopFsRelation, LogicalRelation}
import org.apache.spark.sql.execution.datasources.orc.OrcFileFormat
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat
import org.apache.spark.sql.internal.SQLConf

import dev.bellows.catalyst.{AggregateProperties, ColumnSelection}
import dev.bellows.scan.FileScanProvider
import dev.bellows.serde.{CanThrow, Functions}

/**
 * Finds the one-row aggregates that can share a scan, and puts them together.
 *
 * They must read the same files through the same inner joins, in a format whose rows do not depend on
 * which columns are read. Only one table's filters may differ, or the joins would make pairs that none
 * of the aggregates wants. No filter or join condition may be able to throw, as each comes to see rows
 * that it did not. Their functions must ignore nulls, and have only built-in expressions as arguments.
 */
private[aggregates] object SharedScan extends PredicateHelper {

  /** `aggregate` has the columns of each of its members in turn. */
  final case class Merged(members: Seq[Int], aggregate: Aggregate)

  /** An aggregate's joins and tables without their filters, and the conjuncts on each table. */
  private final case class Input(bare: LogicalPlan, filters: Seq[Seq[Expression]])

  private final case class Member(index: Int, columns: Seq[NamedExpression], input: Input) {

    /** The same, in the attributes of an equal input. */
    def over(bare: LogicalPlan): Member = {
      val attributes = AttributeMap(input.bare.output.zip(bare.output))
      def moved(expression: Expression) =
        expression.transform { case column: Attribute => attributes.getOrElse(column, column) }
      val movedColumns = columns.map(moved(_).asInstanceOf[NamedExpression])
      Member(index, movedColumns, Input(bare, input.filters.map(_.map(moved))))
    }
  }

  /** Each set of two or more, of which none is in another. */
  def merge(aggregates: Seq[Aggregate], conf: SQLConf): Seq[Merged] = {
    val members = for {
      (aggregate, index) <- aggregates.zipWithIndex
      if aggregates.length > 1 && aggregate.deterministic
      input <- inputOf(aggregate.child)
    } yield Member(index, aggregate.aggregateExpressions, input)
    val sets = members.foldLeft(Vector.empty[Seq[Member]]) { (sets, member) =>
      def added(set: Seq[Member]) = set :+ member.over(set.head.input.bare)
      sets.indexWhere(set =>
        readsSameRows(set.head.input.bare, member.input.bare) && gains(added(set))) match {
        case -1 => sets :+ Seq(member)
        case found => sets.updated(found, added(sets(found)))
      }
    }
    sets
      .filter(_.length > 1)
      .map(_.filter(isSafe(_, conf)))
      .filter(set => set.length > 1 && keepsGrouping(set.flatMap(calls)))
      .map(set => Merged(set.map(_.index), together(set, conf)))
  }

  private def inputOf(plan: LogicalPlan): Option[Input] = plan match {
    case table: LogicalRelation if !table.isStreaming && hasFixedRows(table) =>
      Some(Input(table, Seq(Nil)))
    case ColumnSelection(child) => inputOf(child)
    case Filter(condition, child) =>
      inputOf(child).collect { case Input(table, Seq(filters)) =>
        Input(table, Seq(filters ++ splitConjunctivePredicates(condition)))
      }
    case join: Join if join.joinType.isInstanceOf[InnerLike] =>
      for (left <- inputOf(join.left); right <- inputOf(join.right))
        yield Input(join.copy(left = left.bare, right = right.bare), left.filters ++ right.filters)
    case _ => None
  }

  /**
   * A text format's parser drops or fails a record by the fields that are wanted, and so does any
   * reader that is told to ignore corrupt files. A subclass of these formats may read anything.
   */
  private def hasFixedRows(table: LogicalRelation): Boolean = table.relation match {
    case files: HadoopFsRelation =>
      Seq[Class[_]](classOf[ParquetFileFormat], classOf[OrcFileFormat])
        .contains(files.fileFormat.getClass) &&
      !FileScanProvider.options(files).ignoreCorruptFiles
    case _ => false
  }

  /** To Spark two listings of one path are equal, even if files came or went between them. */
  private def readsSameRows(a: LogicalPlan, b: LogicalPlan): Boolean = {
    def relations(plan: LogicalPlan) = plan.collect { case table: LogicalRelation =>
      table.relation.asInstanceOf[HadoopFsRelation]
    }
    def listing(files: HadoopFsRelation) = files.location
      .listFiles(Nil, Nil)
      .flatMap { directory =>
        directory.files.map(file =>
          (directory.values, file.getPath, file.getLen, file.getModificationTime))
      }
      .toSet
    a.sameResult(b) && relations(a).corresponds(relations(b)) { (own, other) =>
      own.options == other.options &&
      ((own.location eq other.location) || listing(own) == listing(other))
    }
  }

  /** One member's `DISTINCT` changes how Spark groups the rows of every other member's functions. */
  private def keepsGrouping(calls: Seq[AggregateExpression]): Boolean =
    !calls.exists(_.isDistinct) || Regrouping.allowsChangingDistinct(calls)

  private def conditions(bare: LogicalPlan) = bare.collect { case join: Join =>
    join.condition
  }.flatten

  private def calls(member: Member) = Regrouping.callsIn(member.columns)

  /** The conjuncts on a table that every member has, and each one's others. */
  private def split(set: Seq[Member], table: Int): (Seq[Expression], Seq[Seq[Expression]]) = {
    val filters = set.map(_.input.filters(table))
    val common =
      filters.head.filter(conjunct => filters.forall(_.exists(_.semanticEquals(conjunct))))
    (common, filters.map(_.filterNot(conjunct => common.exists(_.semanticEquals(conjunct)))))
  }

  /** Scans that are pruned to different files, or that read different columns, share no work. */
  private def gains(set: Seq[Member]): Boolean = {
    val bare = set.head.input.bare
    val own = set.head.input.filters.indices.map(split(set, _)._2.flatten).filter(_.nonEmpty)
    val pruning = AttributeSet(bare.collect { case table: LogicalRelation =>
      val files = table.relation.asInstanceOf[HadoopFsRelation]
      val names =
        files.partitionSchema.fieldNames ++ files.bucketSpec.toSeq.flatMap(_.bucketColumnNames)
      table.output.filter(column => names.exists(_.equalsIgnoreCase(column.name)))
    }.flatten)
    val read =
      set.map(each => AttributeSet(each.columns ++ each.input.filters.flatten ++ conditions(bare)))
    own.isEmpty || own.length == 1 && read.reduce(_.intersect(_)).nonEmpty &&
    AttributeSet(own.head ++ conditions(bare)).intersect(pruning).isEmpty
  }

  private def isSafe(member: Member, conf: SQLConf): Boolean = {
    val predicates =
      member.input.filters.flatten ++ conditions(member.input.bare) ++ calls(member).flatMap(
        _.filter)
    !CanThrow(predicates, conf) && calls(member).forall { call =>
      val function = call.aggregateFunction
      AggregateProperties.ignoresNulls(function) && function.children.forall(isBuiltIn) &&
      guarded(call, Literal.TrueLiteral, conf).isDefined
    }
  }

  /** Spark lifts a Python function out of a `CASE`, and it then sees the other members' rows. */
  private def isBuiltIn(argument: Expression): Boolean = !argument.exists { part =>
    part.children.nonEmpty && Functions.call(part).isEmpty
  }

  /** Spark may compute an argument before it tests a `FILTER`, but not before it tests a `CASE`. */
  private def guarded(
      call: AggregateExpression,
      guard: Expression,
      conf: SQLConf): Option[AggregateExpression] = {
    val filter = call.filter.fold(guard)(And(guard, _))
    val filtered = call.copy(filter = Some(filter), resultId = NamedExpression.newExprId)
    if (CanThrow(call.aggregateFunction.children, conf)) FilterToCase.rewritten(filtered)
    else Some(filtered)
  }

  /** A member's own filter becomes a column of its table, which in a join is often the small one. */
  private def together(set: Seq[Member], conf: SQLConf): Aggregate = {
    val Input(bare, filters) = set.head.input
    val splits = filters.indices.map(split(set, _))
    val wanted = set.indices.map(member => splits.flatMap(_._2(member)).reduceOption(And))
    val markers = ExpressionSet(wanted.flatten).toSeq.map(Alias(_, "wanted")())
    val tables = bare.collectLeaves()
    val input = bare.transformUp { case table: LogicalRelation =>
      val (common, own) = splits(tables.indexWhere(_ eq table))
      val any = if (own.forall(_.nonEmpty)) markers.map(_.child).reduceOption(Or) else None
      val rows = (common ++ any).reduceOption(And).fold[LogicalPlan](table)(Filter(_, table))
      if (own.exists(_.nonEmpty)) Project(table.output ++ markers, rows) else rows
    }
    val columns = set.zip(wanted).flatMap {
      case (member, None) => member.columns
      case (member, Some(condition)) =>
        val marker = markers.find(_.child.semanticEquals(condition)).get.toAttribute
        member.columns.map(_.transformUp { case call: AggregateExpression =>
          guarded(call, marker, conf).get
        }.asInstanceOf[NamedExpression])
    }
    Aggregate(Nil, columns, input)
  }
}

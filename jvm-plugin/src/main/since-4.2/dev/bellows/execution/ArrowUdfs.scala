package dev.bellows.execution

import org.apache.spark.TaskContext
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.{ArrowExchange, ShuffleAccess}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet, SortOrder}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{ColumnarToRowExec, SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.python.ArrowEvalPythonExec
import org.apache.spark.sql.types._
import org.apache.spark.sql.vectorized.ColumnarBatch

/** Has Spark's node exchange Arrow batches with Python, while the packed blocks wait beside it. */
private[bellows] object ArrowUdfs {

  /** For a Python node over a [[BellowsPackColumnsExec]], if it answers each batch with one batch. */
  val overBatches: SparkPlan => Option[SparkPlan] = {
    case python: ArrowEvalPythonExec
        if ArrowExchange.isOneForOne(
          python.evalType,
          python.conf) && python.child.output.length > 1 &&
          (python.child.output ++ python.resultAttrs).forall(column =>
            crossesInBatches(column.dataType)) =>
      Some(python.copy(child = BellowsToArrowExec(python.child)))
        .filter(_.supportsColumnar)
        .map(BellowsFromArrowExec(python.child.output.head, python.resultAttrs.length, _))
    case _ => None
  }

  /**
   * Given no batch, Spark's node prepares a converter of rows that lacks the other types. And only over
   * rows does it reject a struct with repeated field names.
   */
  private def crossesInBatches(dataType: DataType): Boolean = dataType match {
    case struct: StructType =>
      struct.names.distinct.length == struct.length && struct.forall(own =>
        crossesInBatches(own.dataType))
    case ArrayType(element, _) => crossesInBatches(element)
    case MapType(key, value, _) => crossesInBatches(key) && crossesInBatches(value)
    case BooleanType | StringType | BinaryType | DateType | TimestampType | TimestampNTZType => true
    case _: NumericType | _: YearMonthIntervalType | _: DayTimeIntervalType => true
    case _ => false
  }
}

private[execution] sealed trait ArrowTransition extends UnaryExecNode with PythonTransition {
  final override def supportsColumnar: Boolean = true
  final override def outputPartitioning: Partitioning = child.outputPartitioning
  final override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  final override protected def doExecute(): RDD[InternalRow] = ColumnarToRowExec(this).execute()
}

/** Yields the arguments as vectors of Arrow Java. */
case class BellowsToArrowExec(child: SparkPlan) extends ArrowTransition {
  override def output: Seq[Attribute] = child.output.tail

  @transient private[bellows] lazy val exchange = new ArrowExchange(schema, conf)

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = {
    val shared = exchange
    ShuffleAccess.map(child.executeColumnar())(shared.send(_, TaskContext.get()))
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan = copy(newChild)
}

/** Yields the blocks again, beside Python's results. */
case class BellowsFromArrowExec(blocks: Attribute, results: Int, child: SparkPlan)
    extends ArrowTransition {
  override def output: Seq[Attribute] = blocks +: child.output.takeRight(results)
  override def producedAttributes: AttributeSet = AttributeSet(blocks)

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = {
    val shared = child.collectFirst { case sender: BellowsToArrowExec => sender.exchange }.get
    val count = results
    ShuffleAccess.map(child.executeColumnar())(shared.receive(_, count))
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

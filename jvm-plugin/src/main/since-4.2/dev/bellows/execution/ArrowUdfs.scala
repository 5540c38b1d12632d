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

/**
 * Feeds Spark's `ArrowEvalPythonExec` with batches instead of rows. Only the UDFs' arguments go
 * through that operator, while the packed column blocks bypass it in a queue.
 */
private[bellows] object ArrowUdfs {

  /**
   * Rewrites a Python UDF operator above a [[BellowsPackColumnsExec]] to use batches. The child's
   * first column holds the column blocks, and the rest are the UDFs' arguments. Returns `None`
   * unless the operator has an argument, has supported types, and returns exactly one batch for
   * each input batch.
   */
  val overBatches: SparkPlan => Option[SparkPlan] = {
    case python: ArrowEvalPythonExec
        if ArrowExchange.returnsOneBatchPerInput(
          python.evalType,
          python.conf) && python.child.output.length > 1 &&
          (python.child.output ++ python.resultAttrs).forall(column =>
            supportsBatches(column.dataType)) =>
      Some(python.copy(child = BellowsToArrowExec(python.child)))
        .filter(_.supportsColumnar)
        .map(BellowsFromArrowExec(python.child.output.head, python.resultAttrs.length, _))
    case _ => None
  }

  /**
   * Whether Spark's operator handles this type correctly on batches. If its input has no batch, the
   * operator prepares a row converter that supports only the types below. A struct with duplicate
   * field names must keep using rows, because only then does the operator reject it.
   */
  private def supportsBatches(dataType: DataType): Boolean = dataType match {
    case struct: StructType =>
      struct.names.distinct.length == struct.length && struct.forall(field =>
        supportsBatches(field.dataType))
    case ArrayType(element, _) => supportsBatches(element)
    case MapType(key, value, _) => supportsBatches(key) && supportsBatches(value)
    case BooleanType | StringType | BinaryType | DateType | TimestampType | TimestampNTZType => true
    case _: NumericType | _: YearMonthIntervalType | _: DayTimeIntervalType => true
    case _ => false
  }
}

/** A node on either side of an `ArrowEvalPythonExec` that reads batches. */
private[execution] sealed trait ArrowTransition extends UnaryExecNode with PythonTransition {
  final override def supportsColumnar: Boolean = true
  final override def outputPartitioning: Partitioning = child.outputPartitioning
  final override def outputOrdering: Seq[SortOrder] = child.outputOrdering
  final override protected def doExecute(): RDD[InternalRow] = ColumnarToRowExec(this).execute()
}

/** Outputs the UDFs' arguments as Arrow Java vectors, and queues the column blocks. */
case class BellowsToArrowExec(child: SparkPlan) extends ArrowTransition {
  override def output: Seq[Attribute] = child.output.tail

  @transient private[bellows] lazy val exchange = new ArrowExchange(schema, conf)

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = {
    val shared = exchange
    ShuffleAccess.mapPartitions(child.executeColumnar())(shared.send(_, TaskContext.get()))
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan = copy(newChild)
}

/** Outputs the queued column blocks, followed by the last `results` columns of its child. */
case class BellowsFromArrowExec(blocks: Attribute, results: Int, child: SparkPlan)
    extends ArrowTransition {
  override def output: Seq[Attribute] = blocks +: child.output.takeRight(results)
  override def producedAttributes: AttributeSet = AttributeSet(blocks)

  override protected def doExecuteColumnar(): RDD[ColumnarBatch] = {
    val shared = child.collectFirst { case sender: BellowsToArrowExec => sender.exchange }.get
    val count = results
    ShuffleAccess.mapPartitions(child.executeColumnar())(shared.receive(_, count))
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

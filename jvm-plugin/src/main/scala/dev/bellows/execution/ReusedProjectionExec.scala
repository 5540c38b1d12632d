package dev.bellows.execution

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution.{SparkPlan, UnaryExecNode}

/**
 * Converts rows to objects or back on the JVM, as Spark's `DeserializeToObject` and
 * `SerializeFromObject` do. Those generate their code again for each partition. This node generates
 * it once for all the partitions that one task reads.
 *
 * @param bound
 *   the encoder's expressions, bound to the child's output
 */
private[bellows] final case class ReusedProjectionExec(
    bound: Seq[Expression],
    makesObjects: Boolean,
    output: Seq[Attribute],
    child: SparkPlan)
    extends UnaryExecNode {
  override def nodeName: String =
    if (makesObjects) "DeserializeToObject" else "SerializeFromObject"
  override def producedAttributes: AttributeSet = outputSet

  override protected def doExecute(): RDD[InternalRow] = {
    val lazily = new LazyProjection(bound, makesObjects)
    ShuffleAccess.mapPartitions(child.execute())(_.map(lazily.project(_)))
  }

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan =
    copy(child = newChild)
}

/** Each task deserialises its own copy, and generates the projection at its first row. */
private final class LazyProjection(bound: Seq[Expression], makesObjects: Boolean)
    extends Serializable {
  @transient lazy val project: Projection =
    if (makesObjects) SafeProjection.create(bound) else UnsafeProjection.create(bound)
}

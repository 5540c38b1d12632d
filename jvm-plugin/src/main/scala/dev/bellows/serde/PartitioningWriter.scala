package dev.bellows.serde

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.physical._
import org.apache.spark.sql.types.{BinaryType, IntegerType}

import dev.bellows.proto

/** Writes the operator that turns rows into (partition, block) records. */
private[bellows] object PartitioningWriter {

  /** `bounds` are the keys that end each range but the last. */
  def write(
      child: OperatorRef,
      partitioning: Partitioning,
      bounds: Seq[InternalRow],
      writer: PlanBuilder,
      checksum: Boolean = false): OperatorRef = {
    val spec = proto.Partition.newBuilder.setCount(partitioning.numPartitions).setChecksum(checksum)
    val keyed = partitioning match {
      case SinglePartition | RoundRobinPartitioning(1) => child
      case _: RoundRobinPartitioning
          if writer.conf.sortBeforeRepartition && child.output.nonEmpty =>
        inDealingOrder(child, writer)
      case _: RoundRobinPartitioning => child
      case HashPartitioning(keys, _) if keys.nonEmpty =>
        val (keyed, columns) = writer.withKeys(child, keys)
        spec.addAllHashColumns(ExpressionWriter.boxed(columns))
        keyed
      case RangePartitioning(order, _) if order.nonEmpty =>
        val (keyed, columns) = writer.withKeys(child, order.map(_.child))
        spec.setCount(bounds.length + 1).addAllRangeKeys(SortWriter.sortKeys(order, columns))
        for (bound <- bounds; (key, index) <- order.zipWithIndex) {
          spec.addRangeBounds(ProtoTypes.value(bound.get(index, key.dataType), key.dataType))
        }
        keyed
      case _ => Unsupported(s"no native ${partitioning.getClass.getSimpleName}")
    }
    spec.setUnwrittenColumns(keyed.output.length - child.output.length)
    val output =
      Seq(AttributeReference("partition", IntegerType)(), AttributeReference("block", BinaryType)())
    writer.add(Seq(keyed), output)((operator, _) => operator.setPartition(spec))
  }

  /**
   * Spark sorts a task's rows before it deals them out, so that a retry deals them alike. The order is
   * that of each `UnsafeRow`'s hash code, then its length, then its bytes.
   */
  private def inDealingOrder(child: OperatorRef, writer: PlanBuilder): OperatorRef = {
    val fields = child.output.indices.flatMap(i => Seq(Literal("field"), writer.column(child, i)))
    val row = BytesOf(CreateNamedStruct(fields))
    val (keyed, keys) = writer.withKeys(child, Seq(Murmur3Hash(Seq(row), 42), Length(row), row))
    SortWriter.write(keyed, keys.map(key => SortOrder(keyed.output(key), Ascending)), None, writer)
  }
}

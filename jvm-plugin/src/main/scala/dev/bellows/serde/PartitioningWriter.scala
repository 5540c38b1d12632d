package dev.bellows.serde

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.physical._
import org.apache.spark.sql.types.{BinaryType, IntegerType}

import dev.bellows.proto

/** The options of a `Partition` operator. `plan.proto` describes them. */
private[bellows] final case class BlockOptions(
    compresses: Boolean = false,
    holdsBlocks: Boolean = false,
    checksum: Boolean = false)

/**
 * Serialises the native `Partition` operator, which turns rows into (partition id, column block)
 * records for a shuffle or a broadcast.
 */
private[bellows] object PartitioningWriter {

  /**
   * Adds a `Partition` operator above `child`.
   *
   * @param bounds
   *   for range partitioning, the upper bound of every partition except the last
   */
  def write(
      child: OperatorRef,
      partitioning: Partitioning,
      bounds: Seq[InternalRow],
      writer: PlanBuilder,
      options: BlockOptions = BlockOptions()): OperatorRef = {
    val spec = proto.Partition.newBuilder
      .setCount(partitioning.numPartitions)
      .setCompresses(options.compresses)
      .setHoldsBlocks(options.holdsBlocks)
      .setChecksum(options.checksum)
    val keyed = partitioning match {
      case SinglePartition | RoundRobinPartitioning(1) => child
      case _: RoundRobinPartitioning
          if writer.conf.sortBeforeRepartition && child.output.nonEmpty =>
        sortBeforeRoundRobin(child, writer)
      case _: RoundRobinPartitioning => child
      case HashPartitioning(keys, _) if keys.nonEmpty =>
        val (keyed, columns) = writer.withKeyColumns(child, keys)
        spec.addAllHashColumns(ExpressionWriter.boxed(columns))
        keyed
      case RangePartitioning(order, _) if order.nonEmpty =>
        val (keyed, columns) = writer.withKeyColumns(child, order.map(_.child))
        spec.setCount(bounds.length + 1).addAllRangeKeys(SortWriter.sortKeys(order, columns))
        for (bound <- bounds; (key, index) <- order.zipWithIndex) {
          spec.addRangeBounds(ProtoTypes.toProtoValue(bound.get(index, key.dataType), key.dataType))
        }
        keyed
      case _ => Unsupported(s"no native ${partitioning.getClass.getSimpleName}")
    }
    // The computed key columns come last, and are left out of the blocks.
    spec.setUnwrittenColumns(keyed.output.length - child.output.length)
    val output =
      Seq(AttributeReference("partition", IntegerType)(), AttributeReference("block", BinaryType)())
    writer.add(Seq(keyed), output)((operator, _) => operator.setPartition(spec))
  }

  /**
   * Spark sorts a task's rows before round-robin partitioning, so that a retry sends each row to
   * the same partition. This reproduces Spark's order: by the `UnsafeRow`'s hash code (Murmur3 with
   * seed 42), then by its length, then by its bytes.
   */
  private def sortBeforeRoundRobin(child: OperatorRef, writer: PlanBuilder): OperatorRef = {
    val fields = child.output.indices.flatMap(i => Seq(Literal("field"), writer.column(child, i)))
    val row = BytesOf(CreateNamedStruct(fields))
    val (keyed, keys) =
      writer.withKeyColumns(child, Seq(Murmur3Hash(Seq(row), 42), Length(row), row))
    SortWriter.write(keyed, keys.map(key => SortOrder(keyed.output(key), Ascending)), None, writer)
  }
}

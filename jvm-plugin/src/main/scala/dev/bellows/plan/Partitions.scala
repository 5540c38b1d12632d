package dev.bellows.plan

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{
  Ascending,
  AttributeReference,
  Expression,
  SortOrder
}
import org.apache.spark.sql.catalyst.plans.physical._
import org.apache.spark.sql.types.{BinaryType, IntegerType}

import dev.bellows.boundary.{Packed, ProtoTypes}
import dev.bellows.proto

/** Writes the operator that turns rows into (partition, block) records. */
private[bellows] object Partitions {

  /** `bounds` are the keys that end each range but the last. */
  def write(
      child: Written,
      partitioning: Partitioning,
      bounds: Seq[InternalRow],
      writer: PlanWriter,
      checksum: Boolean = false): Written = {
    val spec = proto.Partition.newBuilder.setCount(partitioning.numPartitions).setChecksum(checksum)
    val keyed = partitioning match {
      case SinglePartition | RoundRobinPartitioning(1) => child
      case _: RoundRobinPartitioning if writer.conf.sortBeforeRepartition =>
        // A retry must deal the same rows to the same partitions, in whatever order they come.
        val columns: Seq[Expression] = child.output.map { column =>
          val isFlat = !Packed.is(column.dataType) && ExprWriter
            .typeOf(column.dataType)
            .getKind != proto.DataType.Kind.OPAQUE
          if (isFlat) column else BytesOf(column)
        }
        Operators.sort(child, columns.map(SortOrder(_, Ascending)), None, writer)
      case _: RoundRobinPartitioning => child
      case HashPartitioning(keys, _) if keys.nonEmpty =>
        val (keyed, columns) = writer.withKeys(child, keys)
        spec.addAllHashColumns(ExprWriter.boxed(columns))
        keyed
      case RangePartitioning(order, _) if order.nonEmpty =>
        val (keyed, columns) = writer.withKeys(child, order.map(_.child))
        spec.setCount(bounds.length + 1).addAllRangeKeys(Operators.sortKeys(order, columns))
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
}

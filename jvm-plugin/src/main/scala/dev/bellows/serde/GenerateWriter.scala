package dev.bellows.serde

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.execution.GenerateExec
import org.apache.spark.sql.types.{ArrayType, IntegerType, MapType, NullType, StructType}

import dev.bellows.proto

/** Writes generators as the library's one, which yields an array's elements, between projections. */
private[serde] object GenerateWriter {
  def write(node: GenerateExec, writer: PlanWriter): OperatorRef = {
    val child = writer.child(node.child)
    val kept: Seq[Expression] = node.requiredChildOutput
    // Outside whole-stage code, Spark interprets all of a generator.
    val isInterpreted = !writer.conf.wholeStageEnabled || !node.supportCodegen ||
      node.generator.exists(ExpressionWriter.interpretsChildren)

    /** `columns` takes what is carried besides the kept columns, the position and the element. */
    def explode(source: Expression, carried: Seq[Expression] = Nil)(
        columns: (Seq[Expression], Expression, Expression) => Seq[Expression]) = {
      val (keyed, ordinals) = writer.withKeys(child, source +: (kept ++ carried), isInterpreted)
      val element =
        Some(source.dataType).collect { case ArrayType(element, _) => element }.getOrElse(NullType)
      val types = (kept ++ carried).map(_.dataType) ++ Seq(IntegerType, element)
      val spec = proto.Generate.newBuilder.setColumn(ordinals.head).setOuter(node.outer)
      val rows = writer.add(Seq(keyed), types.map(AttributeReference("generated", _)())) {
        (operator, _) =>
          operator.setGenerate(spec.addAllKeptColumns(ExpressionWriter.boxed(ordinals.tail)))
      }
      val (own, added) = types.indices.map(writer.column(rows, _)).splitAt(kept.length)
      writer.project(
        rows,
        own ++ columns(added.dropRight(2), added(carried.length), added.last),
        node.output)
    }

    node.generator match {
      case generator: ExplodeBase =>
        val isMap = generator.child.dataType.isInstanceOf[MapType]
        explode(if (isMap) MapEntries(generator.child) else generator.child) {
          (_, position, element) =>
            Seq(position).filter(_ => generator.position) ++ (if (isMap) fields(element)
                                                              else Seq(element))
        }
      case Inline(structs) => explode(structs)((_, _, element) => fields(element))
      case stack: Stack =>
        val types = stack.elementSchema.map(_.dataType)
        val rows = Seq.tabulate(stack.children.head.eval().asInstanceOf[Int], types.length) {
          (row, column) =>
            stack.children
              .lift(1 + row * types.length + column)
              .getOrElse(Literal(null, types(column)))
        }
        explode(CreateArray(rows.map(values =>
          CreateNamedStruct(values.flatMap(Seq(Literal("value"), _))))))((_, _, row) => fields(row))
      case ReplicateRows(count +: values) if !node.outer =>
        explode(count, values)((carried, _, _) => carried)
      case JsonTuple(args) =>
        val (keyed, ordinals) = writer.withKeys(child, Seq(JsonTupleRow(args)), isInterpreted)
        writer.project(keyed, kept ++ fields(writer.column(keyed, ordinals.head)), node.output)
      case other => Unsupported(s"no native generator for ${other.prettyName}")
    }
  }

  private def fields(struct: Expression): Seq[Expression] =
    struct.dataType.asInstanceOf[StructType].indices.map(GetStructField(struct, _))
}

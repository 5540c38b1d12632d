package dev.bellows.serde

import java.math.{BigDecimal => JavaDecimal, BigInteger}

import com.google.protobuf.ByteString
import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.types.UTF8String

import dev.bellows.proto
import dev.bellows.proto.DataType.Kind
import dev.bellows.proto.Value.KindCase
import dev.bellows.vector.{Layout, UnsafeEncoding}

/** Converts Catalyst's data types and single values to and from their protobuf forms. */
object ProtoTypes {

  /** Protobuf limits nesting to 100 levels, and a scan describes each level of a type twice. */
  private final val MaxDepth = 40

  /** The protobuf form of a type, or `None` if the native library does not support the type. */
  def toProtoType(dataType: DataType, depth: Int = 0): Option[proto.DataType] = {
    def ofKind(kind: Kind) = Some(proto.DataType.newBuilder.setKind(kind))
    def nested(kind: Kind, children: DataType*) =
      children.foldLeft[Option[proto.DataType.Builder]](ofKind(kind)) { (builder, child) =>
        builder.flatMap(parent => toProtoType(child, depth + 1).map(parent.addFields(_)))
      }
    val builder = UnsafeEncoding.sqlType(dataType) match {
      case _ if depth > MaxDepth => None
      case NullType => ofKind(Kind.VOID)
      case BooleanType => ofKind(Kind.BOOLEAN)
      case ByteType => ofKind(Kind.BYTE)
      case ShortType => ofKind(Kind.SHORT)
      case IntegerType => ofKind(Kind.INT)
      case LongType => ofKind(Kind.LONG)
      case FloatType => ofKind(Kind.FLOAT)
      case DoubleType => ofKind(Kind.DOUBLE)
      case decimal: DecimalType if decimal.precision > 0 && decimal.scale >= 0 =>
        ofKind(Kind.DECIMAL).map(_.setPrecision(decimal.precision).setScale(decimal.scale))
      // Matching by equality excludes non-default collations, CHAR and VARCHAR.
      case StringType => ofKind(Kind.STRING)
      case BinaryType => ofKind(Kind.BINARY)
      case DateType => ofKind(Kind.DATE)
      case TimestampType => ofKind(Kind.TIMESTAMP)
      case TimestampNTZType => ofKind(Kind.TIMESTAMP_NTZ)
      case _: YearMonthIntervalType => ofKind(Kind.YEAR_MONTH_INTERVAL)
      case _: DayTimeIntervalType => ofKind(Kind.DAY_TIME_INTERVAL)
      case _: Shim.TimeType => ofKind(Kind.TIME)
      case struct: StructType => nested(Kind.STRUCT, struct.map(_.dataType): _*)
      case array: ArrayType => nested(Kind.ARRAY, array.elementType)
      case map: MapType => nested(Kind.MAP, map.keyType, map.valueType)
      case opaque @ (_: StringType | _: Shim.VariantType | CalendarIntervalType) =>
        ofKind(Kind.OPAQUE).map(_.setName(opaque.typeName))
      case _ => None
    }
    builder.map(_.build)
  }

  def toProtoValue(catalystValue: Any, dataType: DataType): proto.Value = {
    val value = proto.Value.newBuilder
    val filled = (catalystValue, UnsafeEncoding.sqlType(dataType)) match {
      case (null, _) => value
      case (boolean: Boolean, _) => value.setBoolean(boolean)
      case (decimal: Decimal, decimalType: DecimalType) =>
        val scaled = decimal.toJavaBigDecimal.setScale(decimalType.scale)
        value.setDecimal(ByteString.copyFrom(scaled.unscaledValue.toByteArray))
      case (number: Number, FloatType | DoubleType) => value.setFloating(number.doubleValue)
      case (number: Number, _) => value.setInteger(number.longValue)
      case (string: UTF8String, _) => value.setBinary(ByteString.copyFrom(string.getBytes))
      case (bytes: Array[Byte], _) => value.setBinary(ByteString.copyFrom(bytes))
      case _ => value.setBinary(ByteString.copyFrom(UnsafeEncoding.write(catalystValue, dataType)))
    }
    filled.build
  }

  def toCatalystValue(value: proto.Value, dataType: DataType): Any =
    UnsafeEncoding.sqlType(dataType) match {
      case _ if value.getKindCase == KindCase.KIND_NOT_SET => null
      case decimalType: DecimalType =>
        // A sum that has overflowed has more digits than its type allows.
        val unscaled = new BigInteger(value.getDecimal.toByteArray)
        val decimal = new JavaDecimal(unscaled, decimalType.scale)
        Decimal(decimal, decimalType.precision.max(decimal.precision), decimalType.scale)
      case _ if UnsafeEncoding.appliesTo(dataType) =>
        UnsafeEncoding.read(value.getBinary.toByteArray, dataType)
      case _: StringType => UTF8String.fromBytes(value.getBinary.toByteArray)
      case _ =>
        Layout.forType(dataType) match {
          case Layout.Bool => value.getBoolean
          case Layout.I8 => value.getInteger.toByte
          case Layout.I16 => value.getInteger.toShort
          case Layout.I32 => value.getInteger.toInt
          case Layout.I64 => value.getInteger
          case Layout.F32 => value.getFloating.toFloat
          case Layout.F64 => value.getFloating
          case _ => value.getBinary.toByteArray
        }
    }
}

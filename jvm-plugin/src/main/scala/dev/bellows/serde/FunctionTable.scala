package dev.bellows.serde

import org.apache.spark.sql.bellows.Shim
import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.aggregate.CollectList
import org.apache.spark.sql.catalyst.optimizer.NormalizeNaNAndZero
import org.apache.spark.sql.internal.SQLConf
import org.apache.spark.sql.types._

import dev.bellows.serde.CallOptions._
import dev.bellows.serde.Functions.{named, row, Row}

/** Catalyst's expressions that have a native function, by family. */
private[bellows] object FunctionTable {
  private type Rows = Seq[Row[_ <: Expression]]

  /** The library's types leave out an interval's fields, a time's precision and a user's class. */
  private def isPlain(dataType: DataType): Boolean = dataType match {
    case struct: StructType => struct.forall(field => isPlain(field.dataType))
    case ArrayType(element, _) => isPlain(element)
    case MapType(key, value, _) => isPlain(key) && isPlain(value)
    case _: YearMonthIntervalType | _: DayTimeIntervalType | _: Shim.TimeType |
        _: UserDefinedType[_] =>
      false
    case _ => true
  }

  private def castOptions(cast: Cast) = {
    val zone = if (cast.needsTimeZone) sessionZone(cast) else Map.empty[String, String]
    val legacy = Seq("timeParserPolicy", "allowNegativeScaleOfDecimal").map("spark.sql.legacy." + _)
    settings(legacy: _*) ++ javaVersion ++ zone + ("parsesAnyZero" -> Shim.parsesAnyZero.toString)
  }

  private def logic: Rows = Seq(
    row[And],
    row[Or],
    row[Not],
    row[CaseWhen],
    row[If]("case_when"),
    row[Coalesce],
    row[IsNull],
    row[IsNotNull],
    row[In],
    row[EqualTo]("equal"),
    row[EqualNullSafe],
    row[GreaterThan]("greater"),
    row[GreaterThanOrEqual]("greater_or_equal"),
    row[LessThan]("less"),
    row[LessThanOrEqual]("less_or_equal"),
    row[Greatest],
    row[Least],
    row[TryEval]("try"),
    row[InSet]("in").taking(e => e.child +: e.hset.toSeq.map(Literal(_, e.child.dataType))),
    row[Cast]
      .when(e => isPlain(e.child.dataType) && isPlain(e.dataType) || e.child.dataType == NullType)
      .in(_.evalMode)
      .having(castOptions)
  )

  private def numbers: Rows = Seq(
    row[Add].in(_.evalMode),
    row[Subtract].in(_.evalMode),
    row[Multiply].in(_.evalMode),
    row[Divide].in(_.evalMode),
    row[IntegralDivide].in(_.evalMode),
    row[Remainder].in(_.evalMode),
    row[Pmod].in(_.evalMode),
    row[Abs].raisingIf(_.failOnError),
    row[UnaryMinus]("negate").raisingIf(_.failOnError),
    row[Round].raisingIf(_.ansiEnabled).having(_ => javaVersion),
    row[BRound].raisingIf(_.ansiEnabled).having(_ => javaVersion),
    row[RoundCeil]("ceil").having(_ => javaVersion),
    row[RoundFloor]("floor").having(_ => javaVersion),
    row[MakeDecimal].raisingIf(!_.nullOnOverflow),
    row[CheckOverflowInSum].raisingIf(!_.nullOnOverflow),
    row[DecimalDivideWithOverflowCheck].raisingIf(!_.nullOnOverflow),
    row[UnscaledValue],
    row[Ceil].raisingIf(Shim.ceilRaises),
    row[Floor].raisingIf(Shim.floorRaises),
    row[Rint],
    row[Signum],
    row[Sqrt],
    row[Exp],
    row[Expm1],
    row[Pow],
    row[Log],
    row[Log2],
    row[Log10],
    row[Logarithm],
    row[Acos],
    row[Asin],
    row[Atan],
    row[Atan2],
    row[ToDegrees],
    row[ToRadians],
    row[Factorial],
    row[IsNaN]("is_nan"),
    row[NaNvl]("nanvl"),
    row[NormalizeNaNAndZero]("normalize_nan_and_zero"),
    row[BitwiseAnd],
    row[BitwiseOr],
    row[BitwiseXor],
    row[BitwiseNot],
    row[BitwiseCount],
    row[BitwiseGet],
    row[ShiftLeft],
    row[ShiftRight],
    row[ShiftRightUnsigned]
  )

  private def hashes: Rows = Seq(
    row[Md5],
    row[Sha1],
    row[Sha2],
    row[Crc32],
    row[BloomFilterMightContain]("might_contain"),
    row[Murmur3Hash].taking(e => Literal(e.seed) +: e.children),
    row[XxHash64]("xxhash64").taking(e => Literal(e.seed) +: e.children)
  )

  private def strings: Rows = Seq(
    row[Length],
    row[OctetLength],
    row[BitLength],
    row[Concat],
    row[ConcatWs],
    row[Substring],
    row[SubstringIndex],
    row[Overlay],
    row[Contains],
    row[StartsWith],
    row[EndsWith],
    row[StringInstr]("instr"),
    row[StringLocate]("locate"),
    row[FindInSet],
    row[Levenshtein],
    row[StringLPad]("lpad"),
    row[StringRPad]("rpad"),
    row[StringTrim]("trim"),
    row[StringTrimLeft]("ltrim"),
    row[StringTrimRight]("rtrim"),
    row[StringReplace]("replace"),
    row[StringTranslate]("translate"),
    row[StringRepeat]("repeat"),
    row[StringSpace]("space"),
    row[StringSplitSQL]("split_sql"),
    row[Reverse],
    row[Empty2Null],
    row[Ascii],
    row[Chr],
    row[Bin],
    row[Hex],
    row[UnBase64],
    row[RLike],
    row[StringSplit]("split"),
    row[RegExpExtract]("regexp_extract"),
    row[RegExpExtractAll]("regexp_extract_all"),
    row[RegExpInStr]("regexp_instr"),
    row[RegExpReplace]("regexp_replace"),
    row[Like].having(e => Map("escape" -> e.escapeChar.toString)),
    row[Lower].having(_ => caseMapping),
    row[Upper].having(_ => caseMapping),
    row[InitCap].having(_ => caseMapping),
    row[Elt].raisingIf(_.failOnError),
    row[Unhex].raisingIf(_.failOnError),
    named("Base64.encode", "base64"),
    named("Encode.encode", "recode"),
    named("StringDecode.decode", "recode"),
    named("UrlCodec.encode", "url_encode"),
    named("CharVarcharCodegenUtils.readSidePadding", "read_side_padding"),
    named("StringType.isValid", "is_valid_utf8"),
    named("StringType.makeValid", "validated_utf8"),
    named("ExpressionImplUtils.validateUTF8String", "validated_utf8"),
    named("ExpressionImplUtils.tryValidateUTF8String", "validated_utf8")
  )

  private def times: Rows = Seq(
    row[Year],
    row[Quarter],
    row[Month],
    row[DayOfMonth],
    row[DayOfWeek],
    row[DayOfYear],
    row[WeekDay]("weekday"),
    row[WeekOfYear],
    row[YearOfWeek],
    named("MonthName", "month_name"),
    named("DayName", "day_name"),
    row[LastDay],
    row[NextDay],
    row[MakeDate],
    row[DateAdd],
    row[DateSub],
    row[DateDiff],
    row[AddMonths],
    row[DateAddYMInterval]("add_months"),
    row[SubtractDates],
    row[TruncDate],
    row[UnixDate],
    row[DateFromUnixDate],
    row[UnixSeconds],
    row[UnixMillis],
    row[UnixMicros],
    row[SecondsToTimestamp],
    row[MillisToTimestamp],
    row[MicrosToTimestamp],
    row[PreciseTimestampConversion],
    row[Hour].having(sessionZone),
    row[Minute].having(sessionZone),
    row[Second].having(sessionZone),
    row[SecondWithFraction].having(sessionZone),
    row[TruncTimestamp].having(sessionZone),
    row[MonthsBetween].having(sessionZone),
    row[SubtractTimestamps].having(sessionZone),
    row[Shim.TimestampAddInterval]("timestamp_add_interval").having(sessionZone),
    row[TimestampAddYMInterval]("timestamp_add_interval").having(sessionZone),
    row[TimestampAdd].having(e => sessionZone(e) + ("unit" -> e.unit)),
    row[TimestampDiff].having(e => sessionZone(e) + ("unit" -> e.unit)),
    row[FromUTCTimestamp]("from_utc_timestamp").having(e => namedZone("zone", e.right)),
    row[ToUTCTimestamp]("to_utc_timestamp").having(e => namedZone("zone", e.right)),
    row[ConvertTimezone].having(e => namedZone("from", e.sourceTz) ++ namedZone("to", e.targetTz)),
    row[DateFormatClass]("date_format").having(timeParsing),
    row[FromUnixTime].having(timeParsing),
    row[GetTimestamp].having(timeParsing),
    row[UnixTimestamp].having(timeParsing),
    row[ToUnixTimestamp]("unix_timestamp").having(timeParsing)
  )

  private def fields(dataType: DataType): Seq[StructField] = dataType match {
    case struct: StructType => struct.flatMap(field => field +: fields(field.dataType))
    case ArrayType(element, _) => fields(element)
    case MapType(_, value, _) => fields(value)
    case _ => Nil
  }

  /** Options, defaults and a column for corrupt records each change what is read. */
  private def readsPlainly(parse: JsonToStructs) = parse.options.isEmpty && isPlain(parse.schema) &&
    fields(parse.schema).forall(field =>
      field.metadata == Metadata.empty && field.name != SQLConf.get.columnNameOfCorruptRecord)

  private def json: Rows = Seq(
    row[GetJsonObject].having(_ => javaVersion),
    row[JsonTupleRow]("json_tuple").having(_ => javaVersion),
    row[JsonToStructs]("from_json")
      .when(readsPlainly)
      .taking(e => e.child +: fields(e.schema).map(field => Literal(field.name)))
      .having(timeParsing),
    named("JsonExpressionUtils.lengthOfJsonArray", "json_array_length"),
    named("JsonExpressionUtils.jsonObjectKeys", "json_object_keys")
  )

  private def lambda(function: SimpleHigherOrderFunction): Seq[Expression] =
    function.argument +: function.function.children

  private def collections: Rows = Seq(
    row[CreateArray]("array"),
    row[CreateMap]("map"),
    row[GetMapValue],
    row[MapKeys],
    row[MapValues],
    row[MapEntries],
    row[MapFromArrays],
    row[MapFromEntries],
    row[MapConcat],
    row[ArrayContains],
    row[ArrayPosition],
    row[ArrayRemove],
    row[ArrayMin],
    row[ArrayMax],
    row[ArrayJoin],
    row[ArrayRepeat],
    row[ArrayDistinct],
    row[ArrayUnion],
    row[ArrayIntersect],
    row[ArrayExcept],
    row[ArraysOverlap],
    row[ArraysZip],
    row[Flatten],
    row[Slice],
    row[SortArray],
    row[Sequence],
    row[BytesOf],
    row[CreateNamedStruct]("struct").taking(_.valExprs),
    row[GetStructField].taking(e => Seq(e.child, Literal(e.ordinal))),
    row[GetArrayStructFields].taking(e => Seq(e.child, Literal(e.ordinal))),
    row[GetArrayItem].raisingIf(_.failOnError),
    row[ElementAt].taking(e => e.children ++ e.defaultValueOutOfBound).raisingIf(_.failOnError),
    row[Size].raisingIf(!_.legacySizeOfNull),
    row[ArrayInsert].when(!_.legacyNegativeIndex),
    row[ArrayTransform]("transform").taking(lambda),
    row[TransformValues]("transform").taking(lambda),
    row[ArrayFilter]("filter").taking(lambda),
    row[MapFilter]("filter").taking(lambda),
    row[ArrayExists]("exists").when(_.followThreeValuedLogic).taking(lambda),
    row[ArrayForAll]("forall").taking(lambda),
    row[AggregateResult]("only_field").when(_.function.isInstanceOf[CollectList])
  )

  val rows: Seq[Row[_ <: Expression]] =
    logic ++ numbers ++ hashes ++ strings ++ times ++ json ++ collections
}

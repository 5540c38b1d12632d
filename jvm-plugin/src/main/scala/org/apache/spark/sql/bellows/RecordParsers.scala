package org.apache.spark.sql.bellows

import java.nio.charset.StandardCharsets.UTF_8

import com.fasterxml.jackson.core.JsonFactory
import org.apache.hadoop.io.Text
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.csv.{CSVHeaderChecker, CSVOptions, UnivocityParser}
import org.apache.spark.sql.catalyst.json.{
  CreateJacksonParser,
  JacksonParser,
  JSONOptions,
  JSONOptionsInRead
}
import org.apache.spark.sql.catalyst.util.FailureSafeParser
import org.apache.spark.sql.execution.FileSourceScanExec
import org.apache.spark.sql.sources.Filter
import org.apache.spark.sql.types.StructType
import org.apache.spark.unsafe.types.UTF8String

/** Spark's parser of one scan's lines, with its parse mode and pushed-down filters. */
trait RecordParser extends Serializable {

  /** Parses lazily: a line is taken only once the rows of the one before it have been. */
  def parse(lines: Iterator[Array[Byte]]): Iterator[InternalRow]

  /** Warns or throws if a file's header does not match the schema. */
  def checkHeader(header: Array[Byte], path: String): Unit = ()
}

/** Sets up Spark's `private[sql]` parsers as its file formats do. Each serves one task. */
object RecordParsers {

  /** The filters that a scan gives to its file format. Scala hides the method, but Java does not. */
  private def pushedFilters(scan: FileSourceScanExec, corruptColumn: String): Seq[Filter] =
    classOf[FileSourceScanExec]
      .getMethod("pushedDownFilters")
      .invoke(scan)
      .asInstanceOf[Seq[Filter]]
      .filterNot(_.references.contains(corruptColumn))
      .toList

  def without(schema: StructType, column: String): StructType =
    StructType(schema.filterNot(_.name == column))

  def csv(scan: FileSourceScanExec, options: CSVOptions): RecordParser = new Csv(
    scan.relation.dataSchema,
    scan.requiredSchema,
    options,
    Shim.prunesColumns(options, scan.requiredSchema),
    pushedFilters(scan, options.columnNameOfCorruptRecord)
  )

  private final class Csv(
      stored: StructType,
      output: StructType,
      options: CSVOptions,
      isPruned: Boolean,
      filters: Seq[Filter])
      extends RecordParser {
    private def fields(schema: StructType) = without(schema, options.columnNameOfCorruptRecord)

    @transient private lazy val parser =
      new UnivocityParser(fields(stored), fields(output), options, filters)

    private def rows(lines: Iterator[Array[Byte]], path: String, startsWithHeader: Boolean) = {
      val names = fields(if (isPruned) output else stored)
      val header = new CSVHeaderChecker(names, options, s"CSV file: $path", startsWithHeader)
      UnivocityParser.parseIterator(lines.map(new String(_, UTF_8)), parser, header, output)
    }

    override def parse(lines: Iterator[Array[Byte]]): Iterator[InternalRow] =
      rows(lines, "", startsWithHeader = false)

    override def checkHeader(header: Array[Byte], path: String): Unit =
      rows(Iterator(header), path, startsWithHeader = true): Unit
  }

  /** `JSONOptionsInRead`, which cannot be named outside Spark's packages. */
  final class JsonOptions(scan: FileSourceScanExec) {
    val parsed = new JSONOptionsInRead(
      scan.relation.options,
      scan.conf.sessionLocalTimeZone,
      scan.conf.columnNameOfCorruptRecord)
  }

  def jsonOptionNames: collection.Set[String] = JSONOptions.getAllOptions

  def jsonWriteOptions(options: Map[String, String], zone: String): JSONOptions =
    new JSONOptions(options, zone)

  def json(scan: FileSourceScanExec, options: JsonOptions): RecordParser = new Json(
    scan.requiredSchema,
    options.parsed,
    pushedFilters(scan, options.parsed.columnNameOfCorruptRecord))

  private final class Json(output: StructType, options: JSONOptionsInRead, filters: Seq[Filter])
      extends RecordParser {
    @transient private lazy val parser = {
      val corruptColumn = options.columnNameOfCorruptRecord
      val jackson = new JacksonParser(without(output, corruptColumn), options, true, filters)
      def open(factory: JsonFactory, line: Text) = options.encoding.fold(
        CreateJacksonParser.text(factory, line))(CreateJacksonParser.text(_, factory, line))
      new FailureSafeParser[Array[Byte]](
        line => jackson.parse[Text](new Text(line), open, _ => UTF8String.fromBytes(line)),
        options.parseMode,
        output,
        corruptColumn)
    }

    override def parse(lines: Iterator[Array[Byte]]): Iterator[InternalRow] =
      lines.flatMap(parser.parse)
  }

  object text extends RecordParser {
    override def parse(lines: Iterator[Array[Byte]]): Iterator[InternalRow] =
      lines.map(line => InternalRow(UTF8String.fromBytes(line)))
  }
}

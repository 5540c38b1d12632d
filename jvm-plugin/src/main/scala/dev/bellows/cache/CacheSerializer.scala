package dev.bellows.cache

import scala.annotation.tailrec

import org.apache.spark.{Partition, TaskContext}
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.bellows.ShuffleAccess
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.Attribute
import org.apache.spark.sql.columnar.CachedBatch
import org.apache.spark.sql.execution.SparkPlan
import org.apache.spark.sql.execution.adaptive.TableCacheQueryStageExec
import org.apache.spark.sql.execution.columnar.{DefaultCachedBatchSerializer, InMemoryTableScanExec}
import org.apache.spark.sql.internal.{SQLConf, StaticSQLConf}
import org.apache.spark.sql.types.{DataType, StructField, StructType}
import org.apache.spark.sql.vectorized.ColumnarBatch
import org.apache.spark.storage.StorageLevel

import dev.bellows.conf.Settings
import dev.bellows.proto
import dev.bellows.runtime.{BatchConversions, ColumnBlocks}
import dev.bellows.serde.ProtoTypes
import dev.bellows.vector.RowsToBatches

/**
 * Stores the table cache (`df.cache()`) in the native library's column encoding.
 *
 * Spark creates one cache serialiser for the life of the JVM, whereas Bellows can be switched on
 * and off between queries. So this class writes Spark's default format while Bellows is off, and
 * can read both formats at any time.
 */
class CacheSerializer extends DefaultCachedBatchSerializer {
  import CacheSerializer._

  override def supportsColumnarInput(schema: Seq[Attribute]): Boolean =
    isNative(schema.map(_.dataType))

  override def supportsColumnarOutput(schema: StructType): Boolean =
    isNative(schema.map(_.dataType)) || super.supportsColumnarOutput(schema)

  /** The two formats return different vector classes, so callers can only assume `ColumnVector`. */
  override def vectorTypes(attributes: Seq[Attribute], conf: SQLConf): Option[Seq[String]] = None

  override def convertColumnarBatchToCachedBatch(
      input: RDD[ColumnarBatch],
      schema: Seq[Attribute],
      level: StorageLevel,
      conf: SQLConf): RDD[CachedBatch] = {
    val (types, compresses) = (schema.map(_.dataType).toList, conf.useCompression)
    val encode =
      BatchConversions.toBytes(schema, conf)(_.setStore(proto.Store.getDefaultInstance))
    val stored = ShuffleAccess.mapPartitions(input) { batches =>
      for (batch <- encode(batches); row <- Iterator.range(0, batch.numRows))
        yield StoredBatch.fromProto(batch.column(0).getBinary(row), types, compresses)
    }
    new FormatMarkerRDD(stored, isNativeFormat = true)
  }

  override def convertInternalRowToCachedBatch(
      input: RDD[InternalRow],
      schema: Seq[Attribute],
      level: StorageLevel,
      conf: SQLConf): RDD[CachedBatch] =
    if (Settings.isActive(conf) && canStore(schema.map(_.dataType)))
      convertColumnarBatchToCachedBatch(rowsToBatches(input, schema), schema, level, conf)
    else
      new FormatMarkerRDD(
        super.convertInternalRowToCachedBatch(input, schema, level, conf),
        isNativeFormat = false)

  override def convertCachedBatchToColumnarBatch(
      input: RDD[CachedBatch],
      cacheAttributes: Seq[Attribute],
      selectedAttributes: Seq[Attribute],
      conf: SQLConf): RDD[ColumnarBatch] =
    if (isNativeFormat(input)) {
      val ordinals = selectedAttributes
        .map(column => cacheAttributes.indexWhere(_.exprId == column.exprId))
        .toArray
      val decoder = ColumnBlocks.decoder(selectedAttributes, conf)
      ShuffleAccess.mapPartitions(input)(batches =>
        decoder(batches.map(batch => ColumnBlocks.record(StoredBatch.toBlock(batch, ordinals)))))
    } else if (super.supportsColumnarOutput(
        StructType(cacheAttributes.map(column => StructField(column.name, column.dataType))))) {
      super.convertCachedBatchToColumnarBatch(input, cacheAttributes, selectedAttributes, conf)
    } else
      // The cache is in Spark's format, which Spark can read only as rows for these types.
      rowsToBatches(
        super.convertCachedBatchToInternalRow(input, cacheAttributes, selectedAttributes, conf),
        selectedAttributes)

  override def convertCachedBatchToInternalRow(
      input: RDD[CachedBatch],
      cacheAttributes: Seq[Attribute],
      selectedAttributes: Seq[Attribute],
      conf: SQLConf): RDD[InternalRow] =
    if (isNativeFormat(input)) {
      val toUnsafeRows =
        BatchConversions.toBytes(selectedAttributes, conf)(BatchConversions.unsafeRows)
      val numFields = selectedAttributes.length
      ShuffleAccess.mapPartitions(
        convertCachedBatchToColumnarBatch(input, cacheAttributes, selectedAttributes, conf))(
        batches => BatchConversions.readUnsafeRows(toUnsafeRows(batches), numFields))
    } else super.convertCachedBatchToInternalRow(input, cacheAttributes, selectedAttributes, conf)
}

private[bellows] object CacheSerializer {

  /**
   * Whether the native format supports these types. Opaque types are excluded: Spark skips cached
   * batches by their minimum and maximum, which only Spark can compute for a collated string.
   */
  private def canStore(types: Seq[DataType]): Boolean =
    types.forall(ProtoTypes.toProtoType(_).exists(_.getKind != proto.DataType.Kind.OPAQUE))

  private def isNative(types: Seq[DataType]) = Settings.isActive(SQLConf.get) && canStore(types)

  /** Whether the session uses this serialiser, and would cache these columns natively. */
  def cachesNatively(columns: Seq[Attribute], conf: SQLConf): Boolean =
    conf.getConf(StaticSQLConf.SPARK_CACHE_SERIALIZER) == classOf[CacheSerializer].getName &&
      isNative(columns.map(_.dataType))

  /** Whether a node reads a cache through this serialiser. */
  def isScan(node: SparkPlan): Boolean = node match {
    case stage: TableCacheQueryStageExec => isScan(stage.plan)
    case scan: InMemoryTableScanExec =>
      scan.relation.cacheBuilder.serializer.isInstanceOf[CacheSerializer] &&
      isNative(scan.relation.output.map(_.dataType))
    case _ => false
  }

  private def rowsToBatches(rows: RDD[InternalRow], schema: Seq[Attribute]) = {
    val types = schema.map(_.dataType).toList
    ShuffleAccess.mapPartitions(rows)(RowsToBatches(_, types, TaskContext.get()))
  }

  /**
   * Marks in a cache's lineage which format its batches have. Spark's read methods take a whole
   * RDD, so the format must be known before any batch is read.
   */
  private final class FormatMarkerRDD(batches: RDD[CachedBatch], val isNativeFormat: Boolean)
      extends RDD[CachedBatch](batches) {
    override protected def getPartitions: Array[Partition] = firstParent[CachedBatch].partitions

    override def compute(split: Partition, context: TaskContext): Iterator[CachedBatch] =
      firstParent[CachedBatch].iterator(split, context)
  }

  @tailrec private def isNativeFormat(batches: RDD[_]): Boolean = batches match {
    case marker: FormatMarkerRDD => marker.isNativeFormat
    case _ => isNativeFormat(batches.dependencies.head.rdd)
  }
}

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
 * Caches batches as the library's columns. Spark has one serialiser for the life of the JVM, so this
 * one is Spark's own wherever Bellows is off, and reads either format in either mode.
 */
class CacheSerializer extends DefaultCachedBatchSerializer {
  import CacheSerializer._

  override def supportsColumnarInput(schema: Seq[Attribute]): Boolean =
    isNative(schema.map(_.dataType))

  override def supportsColumnarOutput(schema: StructType): Boolean =
    isNative(schema.map(_.dataType)) || super.supportsColumnarOutput(schema)

  /** Of the vectors that either format yields, only their common class is known. */
  override def vectorTypes(attributes: Seq[Attribute], conf: SQLConf): Option[Seq[String]] = None

  override def convertColumnarBatchToCachedBatch(
      input: RDD[ColumnarBatch],
      schema: Seq[Attribute],
      level: StorageLevel,
      conf: SQLConf): RDD[CachedBatch] = {
    val (types, compresses) = (schema.map(_.dataType).toList, conf.useCompression)
    val messages =
      BatchConversions.toBytes(schema, conf)(_.setStore(proto.Store.getDefaultInstance))
    val stored = ShuffleAccess.map(input) { batches =>
      for (batch <- messages(batches); row <- Iterator.range(0, batch.numRows))
        yield StoredBatch.of(batch.column(0).getBinary(row), types, compresses)
    }
    new Formatted(stored, isOurs = true)
  }

  override def convertInternalRowToCachedBatch(
      input: RDD[InternalRow],
      schema: Seq[Attribute],
      level: StorageLevel,
      conf: SQLConf): RDD[CachedBatch] =
    if (Settings.isActive(conf) && canStore(schema.map(_.dataType)))
      convertColumnarBatchToCachedBatch(batchesOf(input, schema), schema, level, conf)
    else
      new Formatted(
        super.convertInternalRowToCachedBatch(input, schema, level, conf),
        isOurs = false)

  override def convertCachedBatchToColumnarBatch(
      input: RDD[CachedBatch],
      all: Seq[Attribute],
      wanted: Seq[Attribute],
      conf: SQLConf): RDD[ColumnarBatch] =
    if (isOurs(input)) {
      val ordinals = wanted.map(column => all.indexWhere(_.exprId == column.exprId)).toArray
      val decoder = ColumnBlocks.decoder(wanted, conf)
      ShuffleAccess.map(input)(batches =>
        decoder(batches.map(batch => ColumnBlocks.record(StoredBatch.block(batch, ordinals)))))
    } else if (super.supportsColumnarOutput(
        StructType(all.map(own => StructField(own.name, own.dataType))))) {
      super.convertCachedBatchToColumnarBatch(input, all, wanted, conf)
    } else batchesOf(super.convertCachedBatchToInternalRow(input, all, wanted, conf), wanted)

  override def convertCachedBatchToInternalRow(
      input: RDD[CachedBatch],
      all: Seq[Attribute],
      wanted: Seq[Attribute],
      conf: SQLConf): RDD[InternalRow] =
    if (isOurs(input)) {
      val (rows, fields) =
        (BatchConversions.toBytes(wanted, conf)(BatchConversions.unsafeRows), wanted.length)
      ShuffleAccess.map(convertCachedBatchToColumnarBatch(input, all, wanted, conf))(batches =>
        BatchConversions.pointAt(rows(batches), fields))
    } else super.convertCachedBatchToInternalRow(input, all, wanted, conf)
}

private[bellows] object CacheSerializer {

  /** Only Spark knows the bounds of a collated string, by which it skips batches. */
  private def canStore(types: Seq[DataType]): Boolean =
    types.forall(ProtoTypes.of(_).exists(_.getKind != proto.DataType.Kind.OPAQUE))

  private def isNative(types: Seq[DataType]) = Settings.isActive(SQLConf.get) && canStore(types)

  /** Whether it is the session's serialiser, and would store batches of these columns. */
  def takes(columns: Seq[Attribute], conf: SQLConf): Boolean =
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

  private def batchesOf(rows: RDD[InternalRow], schema: Seq[Attribute]) = {
    val types = schema.map(_.dataType).toList
    ShuffleAccess.map(rows)(RowsToBatches(_, types, TaskContext.get()))
  }

  /** Records in a cache's lineage which format it has, as Spark's readers take whole RDDs. */
  private final class Formatted(batches: RDD[CachedBatch], val isOurs: Boolean)
      extends RDD[CachedBatch](batches) {
    override protected def getPartitions: Array[Partition] = firstParent[CachedBatch].partitions

    override def compute(split: Partition, context: TaskContext): Iterator[CachedBatch] =
      firstParent[CachedBatch].iterator(split, context)
  }

  @tailrec private def isOurs(batches: RDD[_]): Boolean = batches match {
    case formatted: Formatted => formatted.isOurs
    case _ => isOurs(batches.dependencies.head.rdd)
  }
}

package dev.bellows.connectors.iceberg

import java.lang.reflect.{Field, Method}

import scala.collection.concurrent.TrieMap
import scala.collection.mutable

import org.apache.commons.lang3.reflect.{FieldUtils, MethodUtils}
import org.apache.iceberg.{BaseScanTaskGroup, FileScanTask, ScanTaskGroup, Schema, Table}
import org.apache.iceberg.io.FileIO
import org.apache.spark.sql.connector.read.{InputPartition, Scan}

/** Reaches the package-private classes of Iceberg's Spark connector, by reflection. */
private[iceberg] object IcebergAccess {
  def toVector[T](items: java.lang.Iterable[T]): Vector[T] = {
    val buffer = mutable.Buffer.empty[T]
    items.forEach(item => buffer += item: Unit)
    buffer.toVector
  }

  // Looking a member up throws an exception for each class that lacks it, and AQE asks for the same
  // members each time that it re-plans.
  private val methods = TrieMap.empty[(Class[_], String), Method]
  private val fields = TrieMap.empty[(Class[_], String), Option[Field]]

  /** Calls a method that is not overloaded. */
  def call[T](target: AnyRef, name: String, arguments: AnyRef*): T = {
    def find = {
      val method =
        MethodUtils.getMatchingMethod(target.getClass, name, arguments.map(_.getClass): _*)
      method.setAccessible(true)
      method
    }
    methods
      .getOrElseUpdate((target.getClass, name), find)
      .invoke(target, arguments: _*)
      .asInstanceOf[T]
  }

  private def fieldOf(target: AnyRef, name: String): Option[Field] =
    fields.getOrElseUpdate(
      (target.getClass, name),
      Option(FieldUtils.getField(target.getClass, name, true)))

  /** Reads the first of the named fields that exists. Names differ between Spark versions. */
  def field[T](target: AnyRef, names: String*): T =
    names.flatMap(fieldOf(target, _)).head.get(target).asInstanceOf[T]

  def setField(target: AnyRef, name: String, value: AnyRef): Unit =
    fieldOf(target, name).get.set(target, value)

  def table(scan: Scan): Table = field(scan, "table")

  def io(scan: Scan): FileIO = field[java.util.function.Supplier[FileIO]](scan, "fileIO").get

  /** A scan's configured split size, and the least weight of a split, in bytes. */
  final case class SplitSizes(target: Long, openFileCost: Long)

  /** `None` for a compaction's scan, which has no scan of Iceberg's core library inside. */
  def splitSizes(scan: Scan): Option[SplitSizes] =
    fieldOf(scan, "scan").map(_.get(scan)).collect { case core: org.apache.iceberg.Scan[_, _, _] =>
      SplitSizes(core.targetSplitSize, core.splitOpenFileCost)
    }

  /** The columns that the scan reads, in the order of its output. */
  def projection(scan: Scan): Schema = field(scan, "projection", "expectedSchema")

  /** The splits of a scan. Iceberg plans them once, and keeps them. */
  def tasks(scan: Scan): Vector[FileScanTask] =
    toVector(call[java.util.List[ScanTaskGroup[FileScanTask]]](scan, "taskGroups")).flatMap(group =>
      toVector(group.tasks))

  def tasks(partition: InputPartition): Vector[FileScanTask] =
    toVector(field[ScanTaskGroup[FileScanTask]](partition, "taskGroup").tasks)

  /** The fields of `SparkInputPartition` in any Spark version, in the order of its constructor. */
  private val PartitionFields = Seq(
    "groupingKeyType",
    "taskGroup",
    "tableBroadcast",
    "fileIOBroadcast",
    "branch",
    "expectedSchemaString",
    "projectionString",
    "caseSensitive",
    "preferredLocations",
    "cacheDeleteFilesOnExecutors"
  )

  /** A copy of `partition` that has other splits of the same scan. */
  def withTasks(partition: InputPartition, tasks: java.util.List[FileScanTask]): InputPartition = {
    val arguments = PartitionFields.flatMap {
      case "taskGroup" => Some(new BaseScanTaskGroup(tasks))
      case name => fieldOf(partition, name).map(_.get(partition))
    }
    construct(partition.getClass, arguments: _*)
  }

  /** Calls the constructor that takes this many arguments. */
  def construct[T](clazz: Class[_], arguments: AnyRef*): T = {
    val constructor =
      clazz.getDeclaredConstructors.find(_.getParameterCount == arguments.length).get
    constructor.setAccessible(true)
    constructor.newInstance(arguments: _*).asInstanceOf[T]
  }
}

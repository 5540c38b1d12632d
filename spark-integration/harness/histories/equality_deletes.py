"""Adds equality delete files to an Iceberg table, as Flink does. Spark itself never writes them."""

from typing import Any
from uuid import uuid4

from pyspark.sql import SparkSession

from bellows.compare.session import Mode, configured

_FILE_SETTINGS = {
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.fieldId.write.enabled": "true",
}


def delete_keys(spark: SparkSession, table_name: str, columns: list[str], condition: str) -> None:
    """Deletes every row whose `columns` equal those of a row that meets the condition.

    The table must have been created without partitions.
    """
    jvm: Any = spark._jvm
    iceberg = jvm.org.apache.iceberg
    table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, table_name)
    ids = [table.schema().findField(name).fieldId() for name in columns]
    rows = spark.table(table_name).where(condition)
    named = zip(columns, ids, strict=True)
    keys = rows.select(*(rows[n].alias(n, metadata={"parquet.field.id": i}) for n, i in named))
    with configured(spark, Mode.SPARK.settings | _FILE_SETTINGS):
        count = keys.count()
        if count == 0:
            return
        staged = f"{spark.conf.get('spark.sql.warehouse.dir')}/{uuid4()}"
        keys.coalesce(1).write.parquet(staged)
        [(content,)] = spark.read.load(staged, "binaryFile").select("content").collect()

    # The file goes through the table's `FileIO`, as Hadoop may have no access to its store.
    stream = table.io().newOutputFile(path := f"{table.location()}/data/{uuid4()}.parquet").create()
    stream.write(bytes(content))
    stream.close()
    gateway: Any = spark.sparkContext._gateway
    id_array = gateway.new_array(jvm.int, len(ids))
    for position, field_id in enumerate(ids):
        id_array[position] = field_id
    file = iceberg.FileMetadata.deleteFileBuilder(table.specs().get(0)).ofEqualityDeletes(id_array)
    file.withPath(path).withFileSizeInBytes(len(content)).withRecordCount(count)
    table.newRowDelta().addDeletes(file.build()).commit()
    spark.catalog.refreshTable(table_name)

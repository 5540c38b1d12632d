"""The small tables that random programs read, and settings that lower Spark's thresholds to match.

One row of `facts` in forty is poisoned: dividing by its `v` or casting its `s` throws. Its key is
in no dimension table and its array is empty, so most joins and generators drop it.
"""

from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

COLUMNS = ("id", "k", "g", "v", "d", "s", "a")

_POISONED = "id % 40 = 0"
_FACTS = f"""
    id,
    int(CASE WHEN {_POISONED} THEN -1 WHEN id % 97 = 1 THEN NULL WHEN id % 5 < 3 THEN 0
        ELSE id * 7 % 300 END) AS k,
    int(id div 3 % 12) AS g,
    IF({_POISONED}, 0, 1 + pmod(hash(id), 49)) AS v,
    CASE id % 3 WHEN 0 THEN 1e12 WHEN 1 THEN -1e12 ELSE 0.26D END AS d,
    IF({_POISONED}, 'n/a', string(id % 31)) AS s,
    slice(array(int(id % 4), 7), 1, IF({_POISONED}, 0, int(1 + id % 2))) AS a"""

# For each table: its columns as expressions over `id`, its row count and its file count.
_PARQUET = {
    "facts": (_FACTS, 1200, 3),
    "returns": ("id * 2 + 1 AS rid, int(id % 9) AS reason, xxhash64(id) AS noise", 600, 1),
    "items": ("int(id) AS ik, id % 8 AS kind, concat('brand ', id % 20) AS brand", 150, 1),
    "days": ("int(id) AS dg, id div 2 AS month", 12, 1),
    "twice": ("int(id % 12) AS tg, id AS tag", 24, 1),
    # A filter on `d` lets Spark skip, by its statistics, the file whose strings are not numbers.
    "staged": ("id, double(id) AS d, IF(id < 30, 'n/a', string(id)) AS s", 60, 2),
}

# With these settings Spark broadcasts `days` but no larger table, and treats the hot key of `facts`
# as skew.
SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.shuffle.partitions": "3",
    "spark.sql.autoBroadcastJoinThreshold": "1000",
    "spark.bellows.maxBroadcastSize": "40k",
    "spark.bellows.expectedCores": "4",
    "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "2k",
    "spark.sql.adaptive.skewJoin.skewedPartitionFactor": "1.5",
    "spark.sql.adaptive.advisoryPartitionSizeInBytes": "2k",
    "spark.sql.adaptive.coalescePartitions.minPartitionSize": "1k",
    "spark.sql.ui.explainMode": "simple",
    # This stops Spark packing files together, so each file is one task.
    "spark.sql.files.openCostInBytes": "128m",
    # A range partitioner seeds its sample with an RDD id, which differs between runs. Sampling
    # every row makes the partition bounds repeatable.
    "spark.sql.execution.rangeExchange.sampleSizePerPartition": "20000",
}


def create(spark: SparkSession, folder: Path) -> dict[str, DataFrame]:
    """Writes the tables, registers each as a view, and returns them by name."""
    tables = {}
    for name, (columns, rows, files) in _PARQUET.items():
        query = spark.sql(f"SELECT {columns} FROM range(0, {rows}, 1, {files})")
        query.write.parquet(str(folder / name))
        tables[name] = spark.read.parquet(str(folder / name))

    # `earlier` and `later` read the same path, but list its files before and after an append.
    for name, first in ("earlier", 0), ("later", 50):
        added = spark.range(first, first + 50, 1, 1).selectExpr("id % 12 AS g", "id AS v", "id")
        added.write.mode("append").parquet(str(folder / "growing"))
        tables[name] = spark.read.parquet(str(folder / "growing"))

    text = folder / "dirty.csv"
    text.write_text("".join(f"{n % 12},{n if n % 5 else 'oops'},{n}\n" for n in range(60)))
    tables["dirty"] = spark.read.csv(str(text), "g int, v long, id long", mode="DROPMALFORMED")

    for name, table in tables.items():
        table.createOrReplaceTempView(name)
    return tables

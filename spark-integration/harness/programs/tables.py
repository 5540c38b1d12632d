"""The tables that programs read. They are small, and the settings shrink Spark's thresholds to fit.

One fact in forty is poisoned: dividing by its `v` or casting its `s` throws. Its key is in no
dimension and its array is empty, so most joins and generators drop it.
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

# Each table's columns over `id`, its rows and its files.
_PARQUET = {
    "facts": (_FACTS, 1200, 3),
    "returns": ("id * 2 + 1 AS rid, int(id % 9) AS reason, xxhash64(id) AS noise", 600, 1),
    "items": ("int(id) AS ik, id % 8 AS kind, concat('brand ', id % 20) AS brand", 150, 1),
    "days": ("int(id) AS dg, id div 2 AS month", 12, 1),
    "twice": ("int(id % 12) AS tg, id AS tag", 24, 1),
    # Statistics on `d` rule out the file whose strings are no numbers.
    "staged": ("id, double(id) AS d, IF(id < 30, 'n/a', string(id)) AS s", 60, 2),
}

# Spark broadcasts the days and no larger table, and takes the facts' hot key for skew.
SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.shuffle.partitions": "3",
    "spark.sql.autoBroadcastJoinThreshold": "1000",
    "spark.bellows.maxBroadcastSize": "40k",
    "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "2k",
    "spark.sql.adaptive.skewJoin.skewedPartitionFactor": "1.5",
    "spark.sql.adaptive.advisoryPartitionSizeInBytes": "2k",
    "spark.sql.adaptive.coalescePartitions.minPartitionSize": "1k",
    "spark.sql.ui.explainMode": "simple",
    # Each file is a task.
    "spark.sql.files.openCostInBytes": "128m",
    # The seed of a range partitioner's sample is an RDD's id, so the sample must be every row.
    "spark.sql.execution.rangeExchange.sampleSizePerPartition": "20000",
}


def create(spark: SparkSession, folder: Path) -> dict[str, DataFrame]:
    """Writes the tables, and makes each a view too."""
    tables = {}
    for name, (columns, rows, files) in _PARQUET.items():
        query = spark.sql(f"SELECT {columns} FROM range(0, {rows}, 1, {files})")
        query.write.parquet(str(folder / name))
        tables[name] = spark.read.parquet(str(folder / name))

    # Two listings of one path, with an append between them.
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

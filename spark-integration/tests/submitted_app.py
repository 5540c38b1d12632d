"""A Spark application that does not use the harness. It writes its answers and reports as JSON."""

import json
import re
import sys
from pathlib import Path

from pyspark.sql import SparkSession

directory = Path(sys.argv[1])
spark = SparkSession.builder.config("spark.sql.ansi.enabled", "true").getOrCreate()
(directory / "application").write_text(spark.sparkContext.applicationId)
table = str(directory / "table")
spark.range(0, 100_000, 1, 4).selectExpr("id", "int(id % 5) AS k").write.parquet(table)
spark.read.parquet(table).createOrReplaceTempView("t")

QUERIES = {
    "aggregate": "SELECT k, sum(id * 2) FROM t WHERE id % 3 = 0 GROUP BY k ORDER BY k",
    "broadcast": """SELECT /*+ BROADCAST(b) */ count(*), sum(a.id) FROM t a
                    JOIN (SELECT id FROM t WHERE id < 2) b ON a.k = b.id""",
    "shuffled": "SELECT /*+ MERGE(b) */ count(*), sum(b.k) FROM t a JOIN t b ON a.id = b.id * 2",
}
results = {}
for name, sql in QUERIES.items():
    frame = spark.sql(sql)
    rows = frame.collect()
    results[name] = {
        "rows": rows,
        "report": json.loads(spark._jvm.dev.bellows.Bellows.report(frame._jdf)),
    }
try:
    spark.sql("SELECT sum(id div k) FROM t").collect()
except Exception as error:
    results["condition"] = re.search(r"\[([A-Z_]+)\]", str(error))[1]
(directory / "results.json").write_text(json.dumps(results))
spark.stop()

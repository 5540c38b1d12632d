"""Tables and queries for joins on a hot key, in each plan shape in which skew occurs."""

PARTITIONS = 32

_TOTALS = "count(*), sum({payload} % 1000), sum(weight)"

SHAPES = {
    "plain": f"SELECT {_TOTALS} FROM facts JOIN keys USING (k)",
    "bucketed": f"SELECT {_TOTALS} FROM facts JOIN bucketed_keys USING (k)",
    "aggregate": f"""
        SELECT {_TOTALS} FROM facts
        JOIN (SELECT k, sum(weight) AS weight FROM keys GROUP BY k) USING (k)""",
    "window": f"""
        SELECT {_TOTALS} FROM facts
        JOIN (SELECT * FROM (
                SELECT *, row_number() OVER (PARTITION BY k ORDER BY weight) AS place FROM keys)
              WHERE place = 1) USING (k)""",
    # The outer aggregate avoids sending the groups to Python, and still depends on all of them.
    "grouped": """
        SELECT count(*), sum(n * n), sum(total % 1000) FROM (
          SELECT k, count(*) AS n, sum({payload} % 1000 + weight) AS total
          FROM facts JOIN keys USING (k) GROUP BY k)""",
    "two_joins": f"""
        SELECT {_TOTALS}, sum(other) FROM facts JOIN keys USING (k)
        LEFT JOIN (SELECT k, weight AS other FROM keys WHERE weight > 9) USING (k)""",
    # Each side has its own hot key, which occurs once on the other side.
    "both_sides": f"""
        SELECT {_TOTALS}, sum(other % 1000)
        FROM (SELECT * FROM facts WHERE k <> 1 OR id = 0)
        JOIN (SELECT IF(id = 0, 0, IF(k = 0, 1, -id)) AS k, {{payload}} AS other FROM facts
              WHERE id % 4 = 0) USING (k)
        JOIN keys USING (k)""",
}


def queries() -> dict[str, str]:
    """Returns each shape twice: with an incompressible payload, and with a constant one."""
    return {
        name + suffix: sql.format(payload=payload)
        for suffix, payload in (("", "noise"), ("_constant", "constant"))
        for name, sql in SHAPES.items()
    }


def tables(rows: int, keys: int, files: int = PARTITIONS) -> list[str]:
    """Returns the statements that create the tables. 60% of the rows of `facts` have key 0."""
    create = "CREATE TABLE IF NOT EXISTS {} USING parquet {} AS SELECT {} FROM range(0, {}, 1, {})"
    facts = f"""id, IF(id % 5 < 3, 0, bigint(pmod(hash(id), {keys}))) AS k,
                xxhash64(id) AS noise, 7L AS constant"""
    weights = "id AS k, id % 100 AS weight"
    buckets = f"CLUSTERED BY (k) INTO {PARTITIONS} BUCKETS"
    return [
        create.format("facts", "", facts, rows, files),
        create.format("keys", "", weights, keys, 1),
        create.format("bucketed_keys", buckets, weights, keys, 1),
    ]


def settings(threshold: str, advisory: str) -> dict[str, str]:
    return {
        "spark.sql.autoBroadcastJoinThreshold": "-1",
        "spark.sql.shuffle.partitions": str(PARTITIONS),
        "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": threshold,
        "spark.sql.adaptive.advisoryPartitionSizeInBytes": advisory,
        # This stops Spark packing files together, so each file is one map task.
        "spark.sql.files.openCostInBytes": "128m",
    }

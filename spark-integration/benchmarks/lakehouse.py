"""Benchmarks of jobs that load and change Delta and Iceberg tables of 10 million rows.

The tables have each format's default properties, so row-level commands are copy-on-write.
"""

from pathlib import Path

from bellows.compare.session import combined
from bellows.compare.suite import Catalog, Query, Suite
from harness import connectors

ROWS = 10_000_000

# The database for each format that has a connector for this version of Spark.
_DATABASES = {
    table_format: database
    for table_format, database in (("delta", "default"), ("iceberg", "iceberg.db"))
    if connectors.has_connector(table_format)
}


def _orders(ids: str, version: int = 0) -> str:
    """Returns a query with one order for each id. Another `version` changes some of its values."""
    return f"""
        SELECT id AS order_id, pmod(xxhash64(id, 1), 2000000) AS customer_id,
               int(pmod(hash(id, 2), 50000)) AS product_id, int(pmod(hash(id, 3), 400)) AS store_id,
               timestamp_seconds(1767225600 + id + pmod(hash(id, 4), 600)) AS placed_at,
               array('new', 'paid', 'sent', 'returned')[pmod(hash(id, {version}), 4)] AS status,
               int(1 + pmod(hash(id, 5), 9)) AS quantity,
               CAST(pmod(hash(id, 6, {version}), 20000) / 100 AS DECIMAL(9, 2)) AS amount,
               concat(pmod(hash(id, 7), 900), ' Street ', pmod(hash(id, 8), 5000)) AS address,
               DATE '2026-01-01' + {version} AS valid_from, CAST(NULL AS DATE) AS valid_to
        FROM {ids}"""


# These Parquet tables are the input of the jobs. Four fifths of the changes match an order.
_SOURCES = {
    "arrivals": _orders(f"range({ROWS}, {2 * ROWS}, 1, 8)"),
    "changes": _orders(f"range(0, {ROWS * 5 // 4}, 13, 2)", version=1),
}

# The tables of each format.
_TABLES = {
    "orders": _orders(f"range(0, {ROWS}, 1, 8)"),
    "fragments": _orders(f"range(0, {ROWS}, 1, 200)"),
    "products": """SELECT int(id) AS product_id, concat('category ', id % 60) AS category,
                          CAST(id % 70 AS DECIMAL(9, 2)) AS cost FROM range(0, 50000, 1, 1)""",
    "stores": "SELECT int(id) AS store_id, concat('region ', id % 12) AS region FROM range(400)",
}

_ORDER_COLUMNS = """order_id, customer_id, product_id, store_id, placed_at, status, quantity,
                    amount, address, valid_from, valid_to"""

# Each job's statement, and the table that it changes. `{db}` is the format's database.
_JOBS = {
    "append": ("orders", "INSERT INTO {db}.orders SELECT * FROM arrivals"),
    "deduplicate": (
        "out",
        f"""CREATE TABLE {{db}}.out USING {{format}} AS SELECT {_ORDER_COLUMNS}
            FROM (SELECT *, row_number() OVER (PARTITION BY customer_id, status
                                               ORDER BY placed_at DESC, order_id) AS n
                  FROM {{db}}.orders) WHERE n = 1""",
    ),
    "upsert": (
        "orders",
        """MERGE INTO {db}.orders t USING changes s ON t.order_id = s.order_id
           WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
    ),
    # Ends the current version of each changed order, and inserts the new version.
    "type_2_merge": (
        "orders",
        f"""MERGE INTO {{db}}.orders t USING (
              SELECT order_id AS merge_key, * FROM changes
              UNION ALL
              SELECT NULL, c.* FROM changes c JOIN {{db}}.orders o
                ON c.order_id = o.order_id AND o.valid_to IS NULL AND c.status <> o.status) s
            ON t.order_id = s.merge_key
            WHEN MATCHED AND t.valid_to IS NULL AND t.status <> s.status
              THEN UPDATE SET valid_to = s.valid_from
            WHEN NOT MATCHED THEN INSERT ({_ORDER_COLUMNS}) VALUES ({_ORDER_COLUMNS})""",
    ),
    "delete": ("orders", "DELETE FROM {db}.orders WHERE customer_id % 20 = 0"),
    "update": (
        "orders",
        "UPDATE {db}.orders SET amount = amount * 0.9 WHERE status = 'returned' AND quantity > 7",
    ),
    "compaction": ("fragments", "{compaction}"),
    "star_join": (
        "out",
        """CREATE TABLE {db}.out USING {format} AS
           SELECT order_id, customer_id, to_date(placed_at) AS day, category, region,
                  quantity * amount AS revenue, quantity * (amount - cost) AS margin
           FROM {db}.orders JOIN {db}.products USING (product_id) JOIN {db}.stores USING (store_id)
           WHERE status <> 'returned'""",
    ),
}
_COMPACTION = {
    "delta": "OPTIMIZE default.fragments",
    "iceberg": "CALL iceberg.system.rewrite_data_files('db.fragments')",
}
_RESTORE = {
    "delta": "RESTORE TABLE default.{} TO VERSION AS OF 0",
    "iceberg": "CALL iceberg.system.set_current_snapshot(table => 'db.{}', ref => 'loaded')",
}


def catalog(tables: dict[str, Path]) -> Catalog:
    statements = [f"CREATE TABLE {name} USING parquet AS {rows}" for name, rows in _SOURCES.items()]
    for table_format, database in _DATABASES.items():
        for name, rows in _TABLES.items():
            statements.append(f"CREATE TABLE {database}.{name} USING {table_format} AS {rows}")
            if table_format == "iceberg":
                statements.append(f"ALTER TABLE {database}.{name} CREATE TAG loaded")
    # An engine's working directory is a scratch folder.
    settings = [
        connectors.delta() if table_format == "delta" else connectors.iceberg("iceberg")
        for table_format in _DATABASES
    ]
    return Catalog(combined(*settings), statements)


def queries(repeats: int) -> list[Query]:
    jobs = []
    for table_format, database in _DATABASES.items():
        names = {"db": database, "format": table_format, "compaction": _COMPACTION[table_format]}
        restore = _RESTORE[table_format].format
        for name, (target, statement) in _JOBS.items():
            resets = [restore("fragments" if target == "fragments" else "orders")]
            if target == "out":
                resets.append(f"DROP TABLE IF EXISTS {database}.out")
            jobs.append(
                Query(
                    f"{table_format}_{name}",
                    f"SELECT count(*), sum(hash(*)) FROM {database}.{target}",
                    warm_ups=1,
                    repeats=repeats,
                    steps=(statement.format(**names),),
                    resets=tuple(resets),
                    sql_only_verifies=True,
                )
            )
    return jobs


SUITE = Suite(
    name="lakehouse",
    summary="jobs that load and change Delta and Iceberg tables; both need --spark 4.1 or earlier",
    title="Lakehouse jobs",
    queries=queries,
    catalog=catalog,
    settings={"spark.sql.session.timeZone": "UTC"},
)

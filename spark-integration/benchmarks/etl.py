"""Benchmarks of typical ETL jobs, over the files that `etl_data` generates."""

from pyspark.sql import SparkSession
from pyspark.sql.pandas.functions import pandas_udf

from bellows.compare.suite import Query, Suite
from benchmarks import etl_data

SETTINGS = {"spark.sql.session.timeZone": "UTC"}
WARM_UP = ["SELECT category, count(*), sum(cost) FROM products GROUP BY 1 ORDER BY 1"]


def register_udfs(spark: SparkSession) -> None:
    """Registers the Python UDFs that the jobs call."""
    # Imported here, so that the other suites do not need pandas.
    import pandas as pd

    def score(amount: pd.Series, latency: pd.Series) -> pd.Series:
        return (amount.clip(upper=150) * 0.3 - latency / 90).round().astype("int64")

    spark.udf.register("score", pandas_udf(score, "bigint"))  # type: ignore[call-overload]
    spark.udf.register("section", lambda page: page.split("/")[2], "string")


_WIDE_COLUMNS = ", ".join(
    [f"c{n} + 1 AS c{n}", f"coalesce(c{n}, 0) / 2 AS c{n}", f"upper(c{n}) AS c{n}"][n % 3]
    for n in range(300)
)
_LOG_REGEX = r"r'^(\S+) \S+ \S+ \[([^\]]+)\] .(\S+) (\S+) \S+ (\d+) (\d+)'"

# The jobs that write a table, each as its layout clause and its query.
_WRITE_JOBS = {
    "enrich": (
        "",
        """SELECT event_id, user_id, at, to_date(at) AS day, upper(kind) AS kind, category, brand,
                  amount, amount - cost AS margin, country, page,
                  coalesce(referrer, 'direct') AS source, latency
           FROM events JOIN products USING (product_id) WHERE kind <> 'search'""",
    ),
    "partitioned_write": ("PARTITIONED BY (day)", "SELECT *, to_date(at) AS day FROM events"),
    "sessionise": (
        "",
        """SELECT user_id, visit, min(at) AS began, max(at) AS ended, count(*) AS events,
                  sum(IF(kind = 'buy', amount, 0)) AS spent
           FROM (SELECT *, sum(is_new) OVER (PARTITION BY user_id ORDER BY at, event_id) AS visit
                 FROM (SELECT *, IF(lag(at) OVER (PARTITION BY user_id ORDER BY at, event_id)
                                    > at - INTERVAL 2 DAYS, 0, 1) AS is_new FROM events))
           GROUP BY user_id, visit""",
    ),
    "deduplicate": (
        "",
        """SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY user_id, kind
                                                       ORDER BY at DESC, event_id) AS n FROM events)
           WHERE n = 1""",
    ),
    "parse_json": (
        "",
        """SELECT `offset`, m.kind, m.page, m.referrer, m.user.id, m.user.country, m.amount
           FROM (SELECT `offset`, from_json(payload, 'kind STRING, page STRING, referrer STRING,
                   user STRUCT<id: BIGINT, country: STRING>, amount DOUBLE') AS m FROM messages)""",
    ),
    "parse_logs": (
        "",
        f"""SELECT date_trunc('HOUR', to_timestamp(regexp_extract(value, {_LOG_REGEX}, 2))) AS hour,
                   int(regexp_extract(value, {_LOG_REGEX}, 5)) AS status, count(*) AS requests,
                   sum(bigint(regexp_extract(value, {_LOG_REGEX}, 6))) AS bytes
            FROM access_log GROUP BY 1, 2""",
    ),
    "nested": (
        "",
        """SELECT order_id, customer, size(items) AS lines, position,
                  struct(item.product_id, item.quantity * item.price AS total) AS line,
                  transform(items, other -> other.product_id) AS bought_with
           FROM orders LATERAL VIEW posexplode(items) AS position, item WHERE item.quantity < 3""",
    ),
    "wide_table": ("", f"SELECT event_id, {_WIDE_COLUMNS} FROM wide"),
    "small_files": ("", "SELECT /*+ REPARTITION(4, user_id) */ * FROM fragments"),
    "csv_ingest": ("", "SELECT *, to_date(at) AS day FROM exports WHERE amount > 1"),
}

# The jobs that return rows, each as its statements. The last statement is the query.
_READ_JOBS = {
    "range_join": [
        """SELECT country, count(*), sum(price), avg(amount - price) FROM events e JOIN prices p
           ON e.product_id = p.product_id AND at >= valid_from AND at < valid_to GROUP BY country"""
    ],
    "pandas_udf": [
        """SELECT country, kind, sum(score(double(amount), latency)), sum(amount), max(page)
           FROM events GROUP BY country, kind"""
    ],
    "python_udf": [
        """SELECT section(page), category, count(*), sum(amount - cost)
           FROM events JOIN products USING (product_id) WHERE kind = 'buy' GROUP BY 1, 2"""
    ],
    "cache": [
        "DROP VIEW IF EXISTS recent",
        """CACHE TABLE recent AS SELECT user_id, at, kind, product_id, amount, country, page
           FROM events WHERE at >= '2026-01-08'""",
        """SELECT 'country', country, sum(amount) FROM recent GROUP BY country
           UNION ALL SELECT 'hour', string(hour(at)), avg(amount) FROM recent GROUP BY hour(at)
           UNION ALL SELECT 'buyers', kind, count(DISTINCT user_id) FROM recent GROUP BY kind""",
    ],
}


def queries(repeats: int) -> list[Query]:
    jobs = []
    for name, (layout, rows) in _WRITE_JOBS.items():
        steps = ("DROP TABLE IF EXISTS out", f"CREATE TABLE out USING parquet {layout} AS {rows}")
        check = "SELECT count(*), sum(hash(*)) FROM out"
        jobs.append(
            Query(name, check, warm_ups=1, repeats=repeats, steps=steps, sql_only_verifies=True)
        )
    for name, statements in _READ_JOBS.items():
        jobs.append(
            Query(name, statements[-1], warm_ups=1, repeats=repeats, steps=tuple(statements[:-1]))
        )
    return jobs


SUITE = Suite(
    name="etl",
    summary="whole jobs, most ending in a write",
    title="ETL jobs",
    queries=queries,
    tables=lambda scale: etl_data.tables(),
    settings=SETTINGS,
    warm_up=WARM_UP,
    udfs=register_udfs,
)

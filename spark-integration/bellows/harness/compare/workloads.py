"""The queries that the tool runs: TPC-DS, the micro benchmarks, and the warm-up before either."""

from dataclasses import dataclass

from bellows.harness import skew, tpcds
from bellows.harness.compare import families


@dataclass(frozen=True)
class Query:
    name: str
    sql: str
    # Runs that are not timed, and then runs that are.
    warm_ups: int = 0
    repeats: int = 1
    reads_tables: bool = True
    # For a result too large to collect: its rows are made and counted, and this many are checked.
    sample: int | None = None
    # Statements that come before `sql`, and are timed with it.
    steps: tuple[str, ...] = ()
    # Whether `sql` is not timed, and only has plain Spark read what the steps wrote.
    only_checks: bool = False
    # Whether it may depend on what the queries before it did in their session.
    is_users: bool = False


# Loads the classes and warms the code of scans, joins, shuffles, aggregates, windows and sorts,
# with no query that will be timed.
TABLE_WARM_UP = [
    """SELECT i_category, d_year, sum(sr_return_amt), avg(sr_fee), count(DISTINCT sr_store_sk)
       FROM store_returns, item, date_dim
       WHERE sr_item_sk = i_item_sk AND sr_returned_date_sk = d_date_sk AND d_moy < 10
       GROUP BY ROLLUP (i_category, d_year) ORDER BY 1, 2 LIMIT 20""",
    """SELECT * FROM (
         SELECT /*+ MERGE(r) */ ws_item_sk,
                rank() OVER (PARTITION BY ws_item_sk % 10 ORDER BY sum(ws_net_paid - wr_fee)) AS n
         FROM web_sales LEFT JOIN web_returns r
           ON ws_order_number = wr_order_number AND ws_item_sk = wr_item_sk
         GROUP BY ws_item_sk)
       WHERE n < 3 ORDER BY n, ws_item_sk LIMIT 20""",
]
RANGE_WARM_UP = ["SELECT id % 7, count(*) FROM range(1000000) GROUP BY 1"]


def tpcds_queries(repeats: int) -> list[Query]:
    return [Query(name, tpcds.query(name), repeats=repeats) for name in tpcds.QUERIES]


_RANGE = "SELECT sum(id * 2) FROM range(0, 300000000, 1, 1) WHERE id % 3 = 0"

_FILTER_SUM = """
    SELECT sum(ss_ext_sales_price) FROM store_sales
    WHERE ss_quantity BETWEEN 10 AND 14 AND ss_sales_price > 100"""

_DECIMAL_AGGREGATE = """
    SELECT ss_store_sk,
           sum(ss_quantity * ss_sales_price),
           sum(ss_quantity * (ss_list_price - ss_sales_price)),
           sum(ss_quantity * (ss_sales_price - ss_wholesale_cost)),
           sum(ss_list_price * (1 - 0.15)),
           sum(ss_sales_price * (1 - 0.15) * (1 + 0.08)),
           sum(ss_list_price + ss_wholesale_cost - ss_coupon_amt),
           avg(ss_list_price - ss_wholesale_cost),
           avg(ss_sales_price * ss_quantity - ss_coupon_amt)
    FROM store_sales GROUP BY ss_store_sk"""

# The outer aggregate keeps half a million rows from crossing to Python, and depends on every group.
_CUSTOMER_GROUPS = """
    SELECT count(*), sum(paid * (ss_customer_sk % 1000)), max(paid), sum(sales * sales)
    FROM (SELECT ss_customer_sk, sum(ss_net_paid) AS paid, count(*) AS sales
          FROM store_sales GROUP BY ss_customer_sk)"""


_FILTERED_AGGREGATES = """
    SELECT count(*) FILTER (WHERE ss_quantity <= 20),
           count(*) FILTER (WHERE ss_net_profit < 0),
           count(ss_promo_sk) FILTER (WHERE ss_quantity > 80),
           sum(ss_net_paid) FILTER (WHERE ss_quantity <= 20),
           sum(ss_net_paid) FILTER (WHERE ss_quantity BETWEEN 21 AND 60),
           sum(ss_quantity) FILTER (WHERE ss_net_profit < 0),
           avg(ss_sales_price) FILTER (WHERE ss_quantity > 80),
           avg(ss_quantity) FILTER (WHERE ss_sales_price > 100),
           min(ss_net_profit) FILTER (WHERE ss_store_sk IN (1, 2, 4)),
           max(ss_sales_price) FILTER (WHERE ss_promo_sk IS NULL)
    FROM store_sales"""


def _wide_projection() -> str:
    columns = ", ".join(f"id * {n + 2} + id % {n + 3} AS c{n}" for n in range(300))
    return f"SELECT {columns} FROM range(0, 1000000, 1, 1)"


def _long_case() -> str:
    branches = " ".join(f"WHEN k = {n} THEN id * {n % 17 + 1} + {n}" for n in range(1000))
    rows = "SELECT id, id % 1100 AS k FROM range(0, 300000, 1, 1)"
    return f"SELECT sum(CASE {branches} ELSE -1 END) FROM ({rows})"


def micro_queries(repeats: int) -> list[Query]:
    warm_ups = 2
    return [
        Query("range", _RANGE, warm_ups, repeats, reads_tables=False),
        Query("filter_sum", _FILTER_SUM, warm_ups, repeats),
        Query("decimal_aggregate", _DECIMAL_AGGREGATE, warm_ups, repeats),
        Query("customer_groups", _CUSTOMER_GROUPS, warm_ups, repeats),
        Query("filtered_aggregates", _FILTERED_AGGREGATES, warm_ups, repeats),
        Query("wide_projection", _wide_projection(), warm_ups, repeats, False, sample=2000),
        Query("long_case", _long_case(), warm_ups, repeats, reads_tables=False),
    ]


# Each engine writes its own copy of the tables, as a bucketed one must be in its catalogue.
SKEW_WARM_UP = [
    *skew.tables(rows=12_000_000, keys=500_000),
    "SELECT k % 9, max(a.weight), count(*) FROM keys a JOIN keys b USING (k) GROUP BY 1",
]
SKEW_SETTINGS = skew.settings(threshold="4m", advisory="2m")


def skew_queries(repeats: int) -> list[Query]:
    return [Query(name, sql, 1, repeats, False) for name, sql in skew.queries().items()]


FUNCTIONS_WARM_UP = [families.TABLE]


def function_queries(repeats: int) -> list[Query]:
    return [Query(name, sql, 1, repeats, False) for name, sql in families.QUERIES.items()]


SPILL_SETTINGS = {"spark.sql.shuffle.partitions": "1", "spark.sql.autoBroadcastJoinThreshold": "-1"}


def spill_queries(repeats: int) -> list[Query]:
    """A row is 128 bytes: two longs, and a string of 96 with its view. Half of it is random."""
    queries = []
    for times in (2, 20):
        text = (
            "rpad(concat(hex(xxhash64(id, 1)), hex(xxhash64(id, 2)), hex(xxhash64(id))), 96, '.')"
        )
        t = f"(SELECT id, xxhash64(id) AS k, {text} AS s FROM range(0, {times << 19}, 1, 1))"
        operators = {
            "join": f"SELECT a.id, a.s, b.id, b.s FROM {t} a JOIN {t} b USING (k)",
            "aggregate": f"SELECT k, s, max(id) FROM {t} GROUP BY k, s",
            "sort": f"SELECT id, s, row_number() OVER (PARTITION BY k ORDER BY id) FROM {t}",
            "window": f"SELECT k, s, sum(id) OVER (ORDER BY id), max(k) OVER () FROM {t}",
        }
        for name, rows in operators.items():
            sql = f"SELECT count(*), sum(hash(*)) FROM ({rows})"
            queries.append(Query(f"{name}_{times}x", sql, 0, repeats, reads_tables=False))
    return queries

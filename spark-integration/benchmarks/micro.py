"""Micro benchmarks of single loops over a range or one TPC-DS table, with and without the JIT."""

from bellows.compare import tpcds
from bellows.compare.engines import BELLOWS, EVALUATOR
from bellows.compare.suite import Query, Suite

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

# The outer aggregate avoids sending half a million rows to Python, and its result still depends on
# every group.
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


def queries(repeats: int) -> list[Query]:
    warm_ups = 2
    return [
        Query("range", _RANGE, warm_ups, repeats, reads_tables=False),
        Query("filter_sum", _FILTER_SUM, warm_ups, repeats),
        Query("decimal_aggregate", _DECIMAL_AGGREGATE, warm_ups, repeats),
        Query("customer_groups", _CUSTOMER_GROUPS, warm_ups, repeats),
        Query("filtered_aggregates", _FILTERED_AGGREGATES, warm_ups, repeats),
        Query(
            "wide_projection",
            _wide_projection(),
            warm_ups,
            repeats,
            reads_tables=False,
            sample_rows=2000,
        ),
        Query("long_case", _long_case(), warm_ups, repeats, reads_tables=False),
    ]


SUITE = Suite(
    name="micro",
    summary="single loops",
    title="Micro benchmarks at scale {:g}",
    queries=queries,
    engines=(EVALUATOR, BELLOWS),
    repeats=5,
    scale=10,
    reads_tpcds=True,
    warm_up=tpcds.WARM_UP,
)

"""The TPC-H suite: 22 queries, and data that is generated in the user's cache on first use."""

import zipfile

from bellows.compare import tpcgen
from bellows.compare.suite import Query, Suite
from harness import connectors

# These queries load the classes and warm up the code for scans, joins, shuffles, aggregates and
# sorts. Neither is a query that will be timed.
_WARM_UP = [
    """SELECT n_name, c_mktsegment, sum(c_acctbal), avg(c_acctbal), count(DISTINCT c_phone)
       FROM customer, nation WHERE c_nationkey = n_nationkey AND n_regionkey < 3
       GROUP BY n_name, c_mktsegment ORDER BY 1, 2 LIMIT 20""",
    """SELECT /*+ MERGE(part) */ p_size, sum(ps_supplycost * ps_availqty)
       FROM partsupp LEFT JOIN part ON ps_partkey = p_partkey GROUP BY p_size ORDER BY 1""",
]


def _queries(repeats: int) -> list[Query]:
    """Returns the queries as Spark's own tests have them."""
    [jar] = connectors.jars("spark-sql-tests")
    with zipfile.ZipFile(jar) as files:
        texts = {f"q{n}": files.read(f"tpch/q{n}.sql").decode() for n in range(1, 23)}
    return [Query(name, sql, repeats=repeats) for name, sql in texts.items()]


SUITE = Suite(
    name="tpch",
    summary="the 22 TPC-H queries",
    title="TPC-H at scale {:g}",
    queries=_queries,
    repeats=1,
    scale=5,
    tables=lambda scale: tpcgen.tables("tpch", scale),
    runs_on_duckdb=True,
    warm_up=_WARM_UP,
)

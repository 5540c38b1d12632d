"""The TPC-DS queries on small data give Spark's answers natively."""

import pytest

from harness import oracle, session, tpcds
from harness.session import Mode

SCALE = 0.1

EXPECTED = {
    # Spark merges its subqueries, and packs their results into a struct.
    "q9": {"on_spark": ["Project"], "reasons": ["type for struct"]},
    # At this scale its divisor counts no rows.
    "q90": {"raises": "DIVIDE_BY_ZERO"},
}


@pytest.fixture(scope="module")
def tables(application):
    spark = application.newSession()
    session.register(spark, tpcds.tables(SCALE))
    # The limit shrinks with the data, so that the fact tables are still shuffled to be joined.
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "1MB")
    return spark


@pytest.mark.parametrize("name", tpcds.QUERIES)
def test_answer(tables, name):
    oracle.check(tables, tpcds.query(name), modes=[Mode.JIT], **EXPECTED.get(name, {}))

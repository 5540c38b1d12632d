"""Small shuffles and broadcasts run inside the tasks that read them, with Spark's answers."""

import pytest
from pyspark.sql import Observation
from pyspark.sql import functions as F

from bellows.compare import session
from bellows.compare.session import Mode, configured
from harness import change_log, oracle

SHUFFLES, BROADCASTS = "InlineSmallShuffles", "InlineSmallBroadcasts"
TABLES = {
    "sales": "SELECT id, int(id % 300) AS day, id % 13 AS n, 1 / (id + 3D) AS x"
    " FROM range(0, 60000, 1, 4)",
    "days": "SELECT int(id) AS date, int(id div 30) AS month FROM range(0, 300, 1, 3)",
}
BY_DAY = "(SELECT day, sum(x) AS total FROM sales GROUP BY day)"


@pytest.fixture(scope="module")
def directory(application, tmp_path_factory):
    path = tmp_path_factory.mktemp("small_stages")
    for name, sql in TABLES.items():
        application.sql(sql).write.parquet(str(path / name))
    application.sql(TABLES["sales"]).write.partitionBy("n").parquet(str(path / "parts"))
    return path


@pytest.fixture
def tables(spark, directory):
    session.register_tables(spark, {name: directory / name for name in [*TABLES, "parts"]})
    for key, value in oracle.INLINING.items():
        spark.conf.set(key, value)
    return spark


def checked_rules(spark, query, on_spark=()):
    """Checks the query's answer, and returns which of the two rules changed its plan."""
    reference = oracle.Reference(spark, query)
    applied = change_log.rules_applied(spark, lambda: reference.check({}, on_spark))
    return applied & {SHUFFLES, BROADCASTS}


def jobs_of(spark, sql):
    group = f"small_stages_{hash(sql)}"
    frame = spark.sql(sql)
    spark.sparkContext.setJobGroup(group, "")
    frame.collect()
    spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)
    spark._jsc.sc().listenerBus().waitUntilEmpty()
    return len(spark.sparkContext.statusTracker().getJobIdsForGroup(group))


@pytest.mark.smoke
def test_a_small_query_is_one_job(tables):
    totals = "SELECT month, sum(x) AS total FROM sales JOIN days ON day = date GROUP BY month"
    sql = f"SELECT *, rank() OVER (ORDER BY total) FROM ({totals}) ORDER BY month DESC"
    assert checked_rules(tables, sql) == {SHUFFLES, BROADCASTS}
    assert jobs_of(tables, sql) == 1


@pytest.mark.parametrize("kind", ["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"])
def test_a_shuffled_join_runs_in_one_task(tables, kind):
    few = "(SELECT * FROM sales WHERE id < 400 AND day > 9)"
    sql = f"SELECT /*+ MERGE(days) */ * FROM {few} {kind} JOIN days ON day = date AND n > month"
    assert checked_rules(tables, sql) == {SHUFFLES}


def test_the_stages_after_a_large_one_are_merged(tables):
    sql = "SELECT id % 7 AS k, count(*) FROM range(0, 99999, 1, 4) GROUP BY k ORDER BY 2, 1"
    assert checked_rules(tables, sql) == {SHUFFLES}
    assert jobs_of(tables, sql) == 2


@pytest.mark.parametrize(
    "sql",
    [
        # The result would fill several partitions.
        "SELECT id, sum(n), max(x), min(day) FROM sales GROUP BY id",
        # A generator's output has no estimate.
        "SELECT count(DISTINCT k) FROM sales LATERAL VIEW explode(sequence(0, id * 0 + 9)) AS k"
        " GROUP BY id",
        # The join tests many more pairs than it outputs.
        "SELECT /*+ MERGE(b) */ a.id FROM sales a SEMI JOIN sales b"
        " ON a.n = b.n AND a.x < b.x / 9e3",
        "SELECT /*+ REPARTITION(3, day) */ * FROM (SELECT day, count(*) FROM sales GROUP BY day)",
    ],
)
def test_shuffles_that_stay(tables, sql):
    assert checked_rules(tables, sql) == set()


def test_an_inexact_sum_that_spark_would_reuse_is_still_computed_once(tables):
    sql = f"SELECT day FROM {BY_DAY} WHERE total = (SELECT max(total) FROM {BY_DAY})"
    run = oracle.Reference(tables, sql).check({})
    assert run.frame.count() == 1
    assert any(operator.kind == "BellowsExchange" for operator in run.operators)


@pytest.mark.parametrize(
    "side",
    [
        "(SELECT * FROM days LIMIT 300)",
        "(SELECT * FROM days WHERE rand() < 2 + month)",
        "(SELECT * FROM days WHERE java_method('java.lang.Math', 'abs', month) <> '3')",
    ],
)
def test_a_side_that_could_differ_between_executors_is_broadcast(tables, side):
    sql = f"SELECT id, month FROM sales JOIN {side} ON day = date"
    assert BROADCASTS not in checked_rules(tables, sql, [oracle.ANY_OPERATOR])


def test_a_broadcast_still_prunes_partitions(tables):
    sql = "SELECT sum(id) FROM parts JOIN days ON n = date WHERE month = 0 AND date % 5 = 1"
    run = oracle.Reference(tables, sql).check({})
    assert max(operator.metrics.get("numPartitions", 0) for operator in run.operators) == 3


@pytest.mark.parametrize("kind", ["HashAggregate", "BroadcastExchange", "Exchange", "Scan"])
def test_an_inlined_exchange_can_fall_back(tables, kind):
    sql = "SELECT month, count(*) FROM sales JOIN days ON day = date GROUP BY month"
    with configured(tables, {"spark.bellows.excludedOperators": kind}):
        assert checked_rules(tables, sql, [oracle.ANY_OPERATOR]) == {SHUFFLES, BROADCASTS}


@pytest.mark.parametrize("excluded", ["", "BroadcastHashJoin,ShuffledHashJoin"])
@pytest.mark.parametrize("hint", ["MERGE", "BROADCAST"])
@pytest.mark.parametrize("kind", ["INNER", "SEMI"])
def test_the_other_side_of_an_empty_one_throws_nothing(tables, kind, hint, excluded):
    failing = "(SELECT month, 1 div (count(*) - 30) AS q FROM days GROUP BY month)"
    empty = "(SELECT day FROM sales WHERE id % 7 = 9) e"
    sql = f"SELECT /*+ {hint}(e) */ * FROM {failing} {kind} JOIN {empty} ON month = day"
    with configured(tables, {"spark.bellows.excludedOperators": excluded}):
        checked_rules(tables, sql, [oracle.ANY_OPERATOR])


def test_observed_rows_are_counted_once(tables):
    counted = Observation()
    days = tables.table("days").observe(counted, F.count("*").alias("rows"))
    assert tables.table("sales").join(days, F.expr("day = date")).count() == 60000
    assert counted.get == {"rows": 300}


def test_an_error_in_an_inlined_side_is_spark_s(tables):
    sql = "SELECT id, q FROM sales JOIN (SELECT date, 9 div month AS q FROM days) ON day = date"
    oracle.check(tables, sql, raises="DIVIDE_BY_ZERO", modes=[Mode.JIT])


def test_a_long_chain_of_shuffles_keeps_some_stages(tables):
    def chain():
        frame = tables.table("days")
        for step in range(40):
            frame = frame.groupBy((F.col("date") + step).alias("date")).agg(
                F.sum("month").alias("month")
            )
        return frame

    assert checked_rules(tables, chain) == {SHUFFLES}

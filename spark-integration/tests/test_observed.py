"""Anything that can observe the order, partitioning or count of rows sees what it does on Spark."""

import pytest
from pyspark.sql import functions

from bellows import report
from bellows.compare import rows
from bellows.compare.session import Mode, configured
from harness import change_log, oracle
from harness.programs import tables as program_tables


@pytest.fixture(scope="module")
def tables(application, tmp_path_factory):
    spark = application.newSession()
    for key, value in program_tables.SETTINGS.items():
        spark.conf.set(key, value)
    program_tables.create(spark, tmp_path_factory.mktemp("observed"))
    return spark


def same_on_both(spark, observe):
    """Asserts that `observe` returns the same with the plugin off and on, and returns that."""
    with configured(spark, Mode.SPARK.settings):
        expected = observe()
    assert observe() == expected
    return expected


JOINED = "SELECT id, k, noise FROM facts JOIN returns ON id = rid"
SEEDED = {
    "ids": lambda frame: frame.withColumn("n", functions.monotonically_increasing_id()),
    "rand": lambda frame: frame.where("rand(3) < 0.6").select(*frame.columns[::2]),
    "sample": lambda frame: frame.sample(0.3, 1),
    "split": lambda frame: frame.randomSplit([0.7, 0.3], 1)[1],
}


@pytest.mark.parametrize("seeded", SEEDED.values(), ids=SEEDED)
@pytest.mark.parametrize(
    "sql",
    [
        JOINED,
        "SELECT id % 500 AS k, max(s) FROM facts GROUP BY ROLLUP (1)",
        "SELECT /*+ BROADCAST(twice) */ id, tag FROM facts JOIN twice ON g = tg",
        "SELECT k, id FROM facts SORT BY k",
        "SELECT * FROM (SELECT k, g, v FROM facts) PIVOT (max(v) FOR g IN (1, 2))",
    ],
)
def test_seeded_values_match_spark(tables, sql, seeded):
    with configured(tables, {"spark.sql.adaptive.autoBroadcastJoinThreshold": "-1"}):
        assert same_on_both(tables, lambda: rows.collect(seeded(tables.sql(sql))))


def test_seeded_values_in_the_stage_of_a_later_join(tables):
    sql = """SELECT k, id FROM (SELECT * FROM (SELECT * FROM facts JOIN items ON k = ik)
                                WHERE rand(3) < 0.6)
             ANTI JOIN (SELECT g AS other FROM facts) ON k = other"""
    with configured(tables, {"spark.sql.autoBroadcastJoinThreshold": "-1"}):
        assert same_on_both(tables, lambda: sorted(rows.collect(tables.sql(sql))))


@pytest.mark.parametrize("rank", ["rank", "dense_rank", "row_number"])
def test_partition_ids_above_a_limit_on_ranks(tables, rank):
    """AQE coalesces the shuffle by its size, which depends on what the partial limit outputs."""
    sql = f"""SELECT k, v, d, a, spark_partition_id()
              FROM (SELECT *, {rank}() OVER (PARTITION BY int(tag % 11) ORDER BY v) AS r
                    FROM (SELECT /*+ REPARTITION(4) */ * FROM facts) JOIN twice ON g = tg)
              WHERE r < 4"""
    with configured(tables, {"spark.sql.autoBroadcastJoinThreshold": "10m"}):
        assert same_on_both(tables, lambda: rows.collect(tables.sql(sql)))


def test_a_broadcast_join_stays_native_under_ids(tables):
    sql = """SELECT /*+ BROADCAST(twice) */ id, tag, monotonically_increasing_id()
             FROM facts JOIN twice ON g = tg"""
    oracle.check(tables, sql, on_spark=[oracle.CALLBACK])


def test_a_cached_join_has_the_same_partitions_and_order(tables):
    def numbered():
        try:
            return rows.collect(SEEDED["ids"](tables.sql(JOINED).cache()))
        finally:
            tables.catalog.clearCache()

    with configured(tables, {"spark.sql.adaptive.enabled": "false"}):
        same_on_both(tables, numbered)


@pytest.mark.smoke
def test_round_robin_partitions_every_type_as_spark_does(tables):
    wide = "nullif(CAST(v AS DECIMAL(30, 2)), 3)"
    columns = ["id", "k", "s", "a", "d", "g > 3", wide, f"struct({wide}, s)", "map(g, s)"]
    sql = f"SELECT /*+ REPARTITION(4) */ {', '.join(columns)} FROM facts"
    same_on_both(tables, lambda: rows.collect(tables.sql(sql)))
    oracle.check(tables, sql, on_spark=[oracle.CALLBACK], modes=[Mode.JIT])


@pytest.mark.parametrize("function", ["first(id)", "first(string(id))", "collect_list(id)"])
def test_an_aggregate_sees_the_order_of_a_sort_that_spark_deletes(tables, function):
    joined = """SELECT /*+ MERGE(b) */ id, id % 5 AS g FROM range(99, 0, -1, 1)
                JOIN range(200, 0, -1, 1) b USING (id) SORT BY id"""
    with configured(tables, {"spark.sql.shuffle.partitions": "1"}):
        oracle.check(tables, f"SELECT g, {function} FROM ({joined}) GROUP BY g", modes=[Mode.JIT])


def test_an_unpivot_keeps_sorted_rows_in_order(tables):
    ordered = tables.table("facts").orderBy(functions.desc("id"))
    same_on_both(tables, lambda: rows.collect(ordered.unpivot("k", ["id", "v"], "name", "value")))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT /*+ REPARTITION(k) */ k, g, max(kind), max(d) FROM facts JOIN items ON k = ik"
        " GROUP BY k, g",
        "SELECT k, id, s FROM (SELECT /*+ REPARTITION(3, ik) */ * FROM items) JOIN facts ON k = ik",
    ],
)
def test_a_requested_partitioning_reaches_a_write(tables, tmp_path, sql):
    def files_of_the_hot_key():
        tables.sql(sql).write.mode("overwrite").partitionBy("k").parquet(str(tmp_path))
        return len(list(tmp_path.glob("k=0/*.parquet")))

    with configured(tables, {"spark.sql.autoBroadcastJoinThreshold": "-1"}):
        assert same_on_both(tables, files_of_the_hot_key) == 1


@pytest.mark.parametrize(
    "above",
    [
        lambda frame, one: frame.join(one.hint("merge"), "k"),
        lambda frame, one: frame.where("n > 0").limit(3),
        lambda frame, one: frame.orderBy("n"),
    ],
)
def test_observe_counts_the_same_rows_as_spark(tables, above):
    def counted():
        totals = tables.sql("SELECT k, count(*) AS n FROM facts GROUP BY k")
        one = tables.sql("SELECT ik AS k FROM items WHERE ik = 7")
        frame = above(totals.observe("seen", functions.count("*")), one)
        frame.collect()
        assert Mode.SPARK.settings.items() <= tables.conf.getAll.items() or any(
            operator.native for operator in report.operators(frame)
        )
        return frame._jdf.queryExecution().observedMetrics().toString()

    with configured(tables, {"spark.sql.adaptive.coalescePartitions.enabled": "false"}):
        assert "seen" in same_on_both(tables, counted)


def test_a_join_beside_a_repartition_keeps_its_shuffle(tables, tmp_path):
    """The lower join's shuffles decide whether AQE keeps the other side's repartition.

    If the lower join were broadcast, AQE would not give up the upper join's broadcast in order to
    keep the repartition.
    """
    sql = """SELECT *
             FROM (SELECT k FROM facts ANTI JOIN (SELECT g AS other FROM facts) ON k = other)
             JOIN (SELECT /*+ REPARTITION(3, ik) */ ik FROM items) ON k = ik"""
    rules = change_log.rules_applied(tables, lambda: tables.sql(sql).write.parquet(f"{tmp_path}/t"))
    assert rules.isdisjoint({"DistinctBeforeShuffle", "BroadcastSmallSide"})


def test_rules_still_fire_where_nothing_sees_the_layout(tables):
    sql = """SELECT sum(length(brand)) FROM (SELECT /*+ REPARTITION(2) */ * FROM facts)
             JOIN items ON k = ik"""
    with configured(tables, {"spark.bellows.expectedCores": "2"}):
        applied = change_log.rules_applied(tables, lambda: tables.sql(sql).collect())
    assert "BroadcastSmallSide" in applied

"""Cached data stays columnar, and Spark and Bellows can each read what the other cached."""

import pytest
from pyspark import StorageLevel
from test_writes import FLAT, NESTED, rows

from bellows import report
from bellows.compare import plans
from bellows.compare.answers import Answer, difference
from bellows.compare.rows import collect
from bellows.compare.session import Mode, configured
from harness import oracle

MODES = [Mode.SPARK, Mode.JIT]
QUERIES = [
    "SELECT * FROM t",
    "SELECT count(*) FROM t",
    "SELECT few, max(word), sum(cents_) FROM t GROUP BY few",
    *(
        f"SELECT id FROM t WHERE {condition}"
        for condition in (
            "id = 8191",
            "odd > 9",
            "odd_ >= 0",
            "huge < 0",
            "word_ > 'ééééééééé'",
            "flag_",
            "absent IS NULL AND list_ IS NULL",
            "day IN (DATE '1901-01-05', DATE '1920-01-01')",
            "drifting LIKE '7%' AND bytes = X'06F9'",
        )
    ),
]


def answers(spark, mode):
    with configured(spark, mode.settings):
        return [collect(spark.sql(sql)) for sql in QUERIES]


@pytest.mark.parametrize(
    ("storing", "settings"),
    [
        pytest.param(Mode.JIT, {}, marks=pytest.mark.smoke),
        (Mode.JIT, {"spark.sql.adaptive.enabled": "false", "spark.sql.codegen.maxFields": "9"}),
        (Mode.SPARK, {}),
    ],
    ids=["ours", "ours_as_rows", "spark_s"],
)
def test_each_engine_reads_the_cache_of_either(spark, storing, settings):
    with configured(spark, settings):
        spark.sql(f"CREATE TEMP VIEW t AS {rows(FLAT | NESTED, 10_000)}")
        expected = answers(spark, Mode.SPARK)
        assert all(expected)
        with configured(spark, storing.settings):
            spark.sql("CACHE TABLE t")
        for mode in MODES:
            for sql, wanted, got in zip(QUERIES, expected, answers(spark, mode), strict=True):
                # The min/max statistics of Spark's own cache format ignore NaN, so Spark drops
                # those rows.
                if storing is Mode.JIT or "odd >" not in sql:
                    assert difference(Answer(wanted), got, list) is None, (mode, sql)


@pytest.mark.parametrize("level", [StorageLevel.MEMORY_AND_DISK_DESER, StorageLevel.DISK_ONLY])
def test_caching_does_not_convert_to_rows(spark, level):
    cached = spark.range(0, 40_000, 1, 2).selectExpr("id % 9000 AS k", "string(id) AS s")
    cached = cached.groupBy("k").agg({"s": "max"}).persist(level)
    frame = cached.where("k < 500").groupBy().count()
    assert frame.collect() == [(500,)]
    assert all(operator.native for operator in report.operators(frame))
    assert plans.final_plan_text(frame).count("ColumnarToRow") == 1
    assert "RowToColumnar" not in plans.final_plan_text(frame)


def test_batches_are_skipped_by_their_bounds(spark):
    spark.range(0, 100_000, 1, 1).createTempView("t")
    spark.sql("CACHE TABLE t")
    operators = oracle.check(spark, "SELECT * FROM t WHERE id = 5")
    (scan,) = (operator for operator in operators if operator.kind in ("Scan", "InMemoryTableScan"))
    assert 0 < scan.metrics["numOutputRows"] <= 4096


def test_row_input_and_collated_strings(spark):
    values = "SELECT * FROM VALUES (1, 'a', array(1), NULL), (NULL, 'B', NULL, NULL) t(n, s, a, v)"
    spark.sql(f"CACHE TABLE plain AS {values}")
    spark.sql("CACHE TABLE collated AS SELECT s COLLATE UTF8_LCASE AS s FROM plain")
    assert collect(spark.sql("SELECT * FROM plain WHERE n = 1")) == [(1, "a", [1], None)]
    assert collect(spark.sql("SELECT * FROM collated WHERE s = 'b'")) == [("B",)]


def test_rows_of_a_batch_that_spark_skips_do_not_throw(spark):
    rows = spark.sql("SELECT id, IF(id < 10000, 'n/a', '7') AS s FROM range(0, 20000, 1, 1)")
    counts = []
    for mode in (Mode.SPARK, Mode.JIT):
        with configured(spark, mode.settings):
            counts.append(rows.select("*").cache().where("int(s) > 0 AND id >= 10000").count())
        spark.catalog.clearCache()
    assert counts == [10000, 10000]

"""A failing query throws Spark's own error with its full message, and leaks no native objects."""

import time
from threading import Timer

import pytest

from bellows.compare import rows
from bellows.compare.locations import SPARK_MINOR_VERSION
from bellows.compare.session import Mode, configured
from harness import oracle, udfs


def error_from(spark, sql, mode):
    with configured(spark, mode.settings), pytest.raises(rows.QUERY_ERRORS) as error:
        spark.sql(sql).collect()
    return error.value


def assert_no_native_objects(spark):
    library = getattr(spark._jvm, "dev.bellows.jni.NativeLibrary")
    # A failed job returns while its other tasks are still being killed.
    deadline = time.monotonic() + 30
    while library.liveObjects() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert library.liveObjects() == 0


@pytest.mark.parametrize("mode", [Mode.EVALUATOR, Mode.JIT])
@pytest.mark.parametrize(
    "expression",
    [
        "100 div (id - 5000)",
        "int(id * 1000000)",
        "int(concat('x', id))",
        "cast(id AS DECIMAL(3,0))",
        "cast(id AS DECIMAL(20,0)) * 100000000000000000000000000000000000",
    ],
)
def test_the_message_matches_spark(spark, expression, mode):
    sql = f"SELECT max({expression}) FROM range(0, 10000, 1, 1)"
    assert str(error_from(spark, sql, mode)) == str(error_from(spark, sql, Mode.SPARK))
    assert_no_native_objects(spark)


def test_a_guarded_expression_does_not_throw_where_spark_hoists_it(spark):
    sql = "SELECT id <> 0 AND 12 div id > 4, id = 0 OR 12 div id > 5 FROM range(4)"
    assert rows.condition(error_from(spark, sql, Mode.SPARK)) == "DIVIDE_BY_ZERO"
    assert spark.sql(sql).collect() == [(False, True), (True, True), (True, True), (False, False)]
    sql = "SELECT avg(12 / id) FILTER (WHERE id > 0) FROM range(3)"
    assert rows.condition(error_from(spark, sql, Mode.SPARK)) == "DIVIDE_BY_ZERO"
    assert spark.sql(sql).collect() == [(9.0,)]


def test_an_exception_under_a_native_operator_passes_through(spark):
    sql = "SELECT IF(id = 9000, raise_error('mine'), id) AS n FROM range(10000) SORT BY n"
    error = error_from(spark, sql, Mode.JIT)
    assert (rows.condition(error), "mine" in str(error)) == ("USER_RAISED_EXCEPTION", True)
    assert_no_native_objects(spark)


def test_a_task_that_stops_early_frees_its_batches(spark):
    assert len(spark.sql("SELECT id * 2 FROM range(1000000)").take(3)) == 3
    assert_no_native_objects(spark)


def test_a_native_loop_can_be_cancelled(spark):
    context = spark.sparkContext
    Timer(3, context.cancelAllJobs).start()
    error = error_from(spark, "SELECT max(id % 7) FROM range(0, 1000000000000000, 1, 1)", Mode.JIT)
    assert rows.condition(error) == "SPARK_JOB_CANCELLED"
    assert_no_native_objects(spark)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("spark.bellows.enabled", "yes", "spark.bellows.enabled must be true or false, not 'yes'"),
        ("spark.bellows.excludedOperators", "Sort, Fliter", "names 'Fliter', which is not one of"),
        (
            "spark.bellows.excludedRules",
            "Skew",
            "names 'Skew', which is not one of BroadcastSmallSide",
        ),
    ],
)
def test_a_bad_setting_is_named(spark, key, value, message):
    with configured(spark, {key: value}), pytest.raises(rows.QUERY_ERRORS, match=message):
        spark.range(3).collect()


@pytest.mark.parametrize("setting", ["excludedOperators", "excludedRules"])
def test_sql_can_correct_a_misspelt_name(spark, setting):
    spark.sql(f"SET spark.bellows.{setting}=Fliter").collect()
    spark.sql(f"RESET spark.bellows.{setting}").collect()
    assert spark.range(3).count() == 3


def test_a_broadcast_over_the_limit_fails_as_in_spark(spark):
    spark.conf.set("spark.sql.maxBroadcastTableSize", "1000")
    sql = "SELECT /*+ BROADCAST(b) */ count(*) FROM range(9) a JOIN range(10000) b USING (id)"
    bellows_condition, spark_condition = (
        rows.condition(error_from(spark, sql, mode)) for mode in (Mode.JIT, Mode.SPARK)
    )
    assert bellows_condition == spark_condition


def test_a_throwing_column_is_postponed_past_many_joins(spark):
    joins = " ".join(f"JOIN range({10 + n}) d{n} ON k = d{n}.id" for n in range(12))
    quotients = "(SELECT id AS n, id % 10 AS k, 100 div (id - 7) AS q FROM range(100000))"
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "1k")
    oracle.check(spark, f"SELECT q, d0.id FROM {quotients} {joins} JOIN range(7) e ON n = e.id")


@pytest.mark.smoke
def test_a_throwing_column_is_postponed_past_a_codegen_union(spark, tmp_path):
    spark.conf.set("spark.sql.codegen.wholeStage.union.enabled", "true")
    spark.range(0, 20, 1, 1).write.parquet(str(tmp_path / "t"))
    half = f"SELECT id, 100 div (id - {{}}) AS q FROM parquet.`{tmp_path}/t`"
    both = f"{half.format(7)} UNION ALL {half.format(8)} UNION ALL SELECT id, id FROM range(9)"
    few = "SELECT id % 5 AS id FROM range(9)"
    sql = f"SELECT /*+ BROADCAST(b) */ q FROM ({both}) JOIN ({few}) b USING (id)"
    oracle.check(spark, sql, raises=None if SPARK_MINOR_VERSION >= "4.2" else "DIVIDE_BY_ZERO")


def test_an_expression_that_wraps_an_error_gives_its_own_condition(spark):
    spark.sql("CREATE TABLE narrow (n INT) USING parquet")
    udfs.register(spark)
    for sql, condition in [
        (
            "INSERT INTO narrow SELECT id * 3000000000 FROM range(3)",
            "CAST_OVERFLOW_IN_TABLE_INSERT",
        ),
        ("SELECT collect_list(counted(9 div id)) FROM range(3)", "FAILED_EXECUTE_UDF"),
    ]:
        assert all(condition in str(error_from(spark, sql, mode)) for mode in Mode)

"""Where Spark versions behave differently, each jar matches the version that it was built for."""

import pytest

from bellows.compare.locations import SPARK_MINOR_VERSION
from bellows.compare.session import Mode
from harness import applications, oracle, udfs

pytestmark = pytest.mark.smoke
IS_SINCE_4_3 = SPARK_MINOR_VERSION >= "4.3"


@pytest.mark.parametrize("function", ["ceil", "floor"])
def test_rounding_a_double_past_a_long(spark, function):
    values = "array(-9223372036854775808d, double('nan'), -0.5d, 9223372036854775808d)"
    sql = f"SELECT {function}({values}[int(id)]) FROM range"
    oracle.check(spark, f"{sql}(3)")
    oracle.check(spark, f"{sql}(4)", raises="ARITHMETIC_OVERFLOW" if IS_SINCE_4_3 else None)


@pytest.mark.skipif(not IS_SINCE_4_3, reason="it crashes the JVM of an earlier plain Spark")
def test_the_minimum_integer_as_an_index(spark):
    sql = "SELECT try_element_at(array(id), int(id - 2147483648)) FROM range(1)"
    oracle.check(spark, sql, on_spark=[oracle.CALLBACK], modes=[Mode.JIT])


@pytest.mark.skipif(not IS_SINCE_4_3, reason="these settings came in Spark 4.3")
@pytest.mark.parametrize(
    "switch",
    [
        "optimizer.singleTaskExecution.enabled",
        "shuffle.spreadNullJoinKeys.enabled",
        "execution.bypassPartialAggregation",
        "join.splitStreamedSideJoinCondition",
    ],
)
def test_plans_of_spark_4_3(spark, switch):
    spark.sql("CREATE TABLE t USING parquet AS SELECT id, nullif(id % 5, 0) AS k FROM range(90)")
    spark.conf.set(f"spark.sql.{switch}", "true")
    spark.conf.set("spark.sql.optimizer.singleTaskExecution.maxNumFiles", "9")
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    for sql in (
        "SELECT k, sum(id), count(DISTINCT id % 7) FROM t GROUP BY ROLLUP (k)",
        "SELECT k, count(*) FROM t GROUP BY k",
        "SELECT a.k, count(b.id) FROM t a LEFT JOIN t b ON a.k = b.id AND a.id > 9 GROUP BY a.k",
    ):
        oracle.check(spark, sql, on_spark=[oracle.ANY_OPERATOR], modes=[Mode.JIT])


@pytest.mark.skipif(not IS_SINCE_4_3, reason="a union keeps keyed partitions from Spark 4.3")
def test_a_union_of_keyed_partitions(spark):
    udfs.register(spark)
    spark.read.format("KeyedSource").load().createTempView("t")
    spark.conf.set("spark.sql.sources.v2.bucketing.enabled", "true")
    half = "(SELECT k, count(*) + {} AS n FROM t GROUP BY k)"
    sql = f"SELECT k, sum(n) FROM ({half.format(1)} UNION ALL {half.format(2)}) GROUP BY k"
    operators = oracle.check(spark, sql, on_spark=[oracle.ANY_OPERATOR], modes=[Mode.JIT])
    assert "BellowsUnion" in [operator.kind for operator in operators]


@pytest.mark.skipif(not IS_SINCE_4_3, reason="a task has whole cores before Spark 4.3")
def test_tasks_with_half_a_core(tmp_path):
    with applications.local(tmp_path, {"spark.task.cpus": "0.5"}) as application:
        assert application.run(lambda spark: oracle.check(spark, "SELECT sum(id) FROM range(99)"))

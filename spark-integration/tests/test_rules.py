"""The aggregate rules change the plans that they should, and never change an answer."""

import pytest

from bellows import report
from bellows.compare import plans, session, tpcds
from bellows.compare.session import Mode, configured
from harness import change_log, oracle


@pytest.fixture(scope="module")
def tables(application, tmp_path_factory):
    spark, directory = application.newSession(), tmp_path_factory.mktemp("rules")
    columns = ["id", "int(id % 5) AS k", "IF(id % 7 = 0, NULL, int(id % 11)) AS x", "id % 3 AS day"]
    rows = spark.range(300).selectExpr(*columns, "double(id % 2) * 0 AS zero")
    rows.write.parquet(str(directory / "t"))
    rows.write.partitionBy("day").parquet(str(directory / "by_day"))
    spark.range(5).selectExpr("int(id) AS k", "id % 2 AS odd").write.parquet(str(directory / "d"))
    session.register_tables(spark, {name: directory / name for name in ("t", "by_day", "d")})
    return spark


def optimizer_rules(spark, sql):
    """Returns the Bellows rules that fire in logical optimisation, without running the query."""
    return change_log.rules_applied(spark, spark.sql(sql)._jdf.queryExecution().optimizedPlan)


def count_scans(operators):
    return sum(operator.is_table_scan for operator in operators)


PIVOT = "SELECT * FROM (SELECT k, x, id FROM t) PIVOT (sum(id) s, avg(id) a FOR x IN (1, 2, NULL))"
EXAMPLES = {
    "FilterToCase": "SELECT k, count(*) FILTER (WHERE x > 3) FROM t GROUP BY k",
    "FilterByGroup": "SELECT k, sum(x) FILTER (WHERE k > 2) FROM t GROUP BY k",
    "PivotToCase": PIVOT,
    "MergeAggregates": "SELECT * FROM (SELECT sum(x) FROM t WHERE k = 1), (SELECT max(x) FROM t)",
}


@pytest.mark.parametrize(("rule", "sql"), EXAMPLES.items(), ids=EXAMPLES)
def test_a_rule_is_logged_and_can_be_switched_off(tables, rule, sql):
    oracle.check(tables, sql)
    assert optimizer_rules(tables, sql) == {rule}
    for settings in (
        {"spark.bellows.excludedRules": rule},
        {"spark.sql.optimizer.excludedRules": f"dev.bellows.optimizer.aggregates.{rule}"},
        Mode.SPARK.settings,
    ):
        with configured(tables, settings):
            assert optimizer_rules(tables, sql) == set()


@pytest.mark.parametrize(
    ("aggregates", "rule"),
    [
        ("sum(12 div x) FILTER (WHERE x > 0), stddev(x) FILTER (WHERE id > 9)", "FilterToCase"),
        (
            "count(DISTINCT x, id % 2) FILTER (WHERE id > 9), count(x, id) FILTER (WHERE x > NULL)",
            "FilterToCase",
        ),
        ("count(DISTINCT x) FILTER (WHERE id > 9), count(DISTINCT x) FILTER (WHERE id < 9)", None),
        ("last(x) FILTER (WHERE id < 5), first(x) FILTER (WHERE id BETWEEN 5 AND 9)", None),
        (
            "count(DISTINCT x) FILTER (WHERE k > 2), avg(x) FILTER (WHERE 6 div (k + 1) > 2)",
            "FilterByGroup",
        ),
        ("sum(12 div k) FILTER (WHERE k > 0)", None),
        ("sum(IF(k = 0, 9223372036854775807, 1)) FILTER (WHERE k > 0)", None),
        ("count(*) FILTER (WHERE string(zero) = '0.0')", "FilterToCase"),
    ],
)
def test_filters(tables, aggregates, rule):
    sql = f"SELECT k, {aggregates} FROM t GROUP BY k, zero"
    oracle.check(tables, sql)
    assert optimizer_rules(tables, sql) == ({rule} if rule else set())


def test_a_filter_can_tell_equal_keys_apart(tables, tmp_path):
    keys = tables.sql("SELECT IF(k = 0, 'a', 'A') COLLATE UTF8_LCASE AS key FROM t")
    keys.write.parquet(str(path := tmp_path / "keys"))
    sql = f"SELECT count(*) FILTER (WHERE ascii(key) = 97) FROM parquet.`{path}` GROUP BY key"
    oracle.check(tables, sql, on_spark=[oracle.ANY_OPERATOR])
    assert tables.sql(sql).collect() == [(60,)]


def test_a_subquery_in_a_filter_runs_once(tables):
    wanted = "FILTER (WHERE x > (SELECT max(k) FROM d))"
    assert (
        count_scans(oracle.check(tables, f"SELECT sum(x) {wanted}, avg(id) {wanted} FROM t")) == 2
    )


def test_all_conditional_aggregates_share_one_loop_and_predicate(tables):
    frame = tables.sql(
        """SELECT sum(id) FILTER (WHERE x > 3), avg(CASE WHEN x > 3 THEN k END),
                  sum(IF(x > 3, day, NULL)), count_if(x > 3) FROM t"""
    )
    partial = report.jvm_api(frame).explainString(frame._jdf).split("== Native run: ")[-1]
    assert (partial.count("function u0"), partial.count(" sgt ")) == (1, 1), partial
    frame.collect()
    assert 300 in [operator.metrics.get("compiledRows") for operator in report.operators(frame)]


@pytest.mark.parametrize(
    "sql",
    [
        f"{PIVOT} WHERE `1_s` > 1200",
        "SELECT * FROM (SELECT k, string(x) AS x FROM t) PIVOT (count(*) FOR x IN ('3'))",
        "SELECT `2` FROM (SELECT x, id FROM t) PIVOT (min(id) FOR x IN (1, 2, 99))",
    ],
)
def test_a_pivot_is_compiled(tables, sql):
    aggregates = [
        operator for operator in oracle.check(tables, sql) if "Aggregate" in operator.kind
    ]
    assert aggregates[1].metrics["compiledRows"] > 0


def executed_rules(spark, sql):
    """Runs the query, and returns the Bellows rules that fired, including physical ones."""
    return change_log.rules_applied(spark, spark.sql(sql).collect)


@pytest.mark.parametrize(
    ("aggregates", "sets", "applies"),
    [
        ("sum(x), avg(x), min(id), max(zero), count(*), count(k)", "ROLLUP (k, x)", True),
        ("sum(x / 8.0), avg(x / 8.0), sum(x::decimal(5, 2)), avg(x * 1.5)", "CUBE (k, day)", True),
        ("sum(int(12 div (x + 1))) FILTER (WHERE id > 9)", "CUBE (k, x % 2)", True),
        ("grouping_id(), sum(x)", "GROUPING SETS ((k, x), (k, x), (x), ())", True),
        # The rule declines these: a sum that can overflow, no grouping set with every key, a
        # floating-point key (which has two zeros), and unsupported aggregate functions.
        ("sum(id)", "ROLLUP (k, x)", False),
        ("sum(x)", "GROUPING SETS ((k), (day))", False),
        ("sum(x)", "ROLLUP (k, zero)", False),
        ("sum(x), stddev(x)", "ROLLUP (k, day)", False),
        ("sum(x), count(DISTINCT x), count(DISTINCT id)", "k", False),
    ],
)
def test_grouping_sets(tables, aggregates, sets, applies):
    sql = f"SELECT k, {aggregates} FROM t GROUP BY {sets}"
    oracle.check(tables, sql)
    assert ("GroupBeforeExpand" in executed_rules(tables, sql)) == applies
    with configured(tables, {"spark.bellows.excludedRules": "GroupBeforeExpand"}):
        assert "GroupBeforeExpand" not in executed_rules(tables, sql)
    on_spark = {"spark.bellows.excludedOperators": "HashAggregate"}
    for codegen in ("true", "false"):
        settings = on_spark | {"spark.sql.codegen.wholeStage": codegen}
        oracle.Reference(tables, sql).check(settings, [oracle.ANY_OPERATOR])


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ("sum(x) FROM t WHERE k = 1", "max(x) FROM t WHERE k > 2 AND id < 99", 1),
        ("count(*) FROM t WHERE k = 9", "count(DISTINCT x) FROM t WHERE k < 2", 1),
        ("count(DISTINCT id) FROM t WHERE x > 9", "count(DISTINCT x) FROM t WHERE x < 4", 1),
        ("sum(12 div k) FROM t WHERE k > 0", "avg(x) FILTER (WHERE x > 2) FROM t WHERE k = 0", 1),
        (
            "count(*) FROM t JOIN d USING (k) WHERE odd = 1",
            "sum(x) FROM t JOIN d USING (k) WHERE odd = 0",
            2,
        ),
        # These are not merged: filters on two different tables, a filter that can throw, filters
        # that prune partitions, and no column in common.
        (
            "count(*) FROM t JOIN d USING (k) WHERE odd = 1",
            "sum(x) FROM t JOIN d USING (k) WHERE x > 2",
            4,
        ),
        ("sum(x) FROM t WHERE k > 0 AND 6 div k > 2", "max(x) FROM t WHERE k = 0", 2),
        ("sum(x) FROM by_day WHERE day = 1", "max(x) FROM by_day WHERE day = 2", 2),
        ("sum(x) FROM t WHERE x > 1", "max(id) FROM t WHERE id < 9", 2),
    ],
)
@pytest.mark.parametrize("form", ["SELECT * FROM ({}), ({})", "SELECT ({}), ({}) FROM range(2)"])
def test_merging(tables, form, first, second, count):
    sql = form.format(f"SELECT {first}", f"SELECT {second}")
    assert count_scans(oracle.check(tables, sql, modes=[Mode.JIT])) == count


@pytest.mark.parametrize("name", ["q9", "q28", "q88"])
def test_tpcds_scans_the_facts_once(application, name):
    spark = application.newSession()
    session.register_tables(spark, tpcds.tables(0.1))
    spark.conf.set("spark.sql.adaptive.enabled", "false")
    spark.conf.set("spark.sql.maxMetadataStringLength", "9999")
    assert plans.outline(spark.sql(tpcds.query(name))).count("store_sales") == 1


def test_only_reads_of_the_same_rows_are_merged(spark, tmp_path):
    (text := tmp_path / "t.csv").write_text("1,10,1\n2,oops,1\n3,30,2\n")
    dirty = spark.read.csv(str(text), "id int, x int, k int", mode="DROPMALFORMED")
    listings = []
    for first in (0, 9):
        added = spark.range(first, first + 9).selectExpr("id", "id AS x", "id % 3 AS k")
        added.write.mode("append").parquet(str(tmp_path / "t"))
        listings.append(spark.read.parquet(str(tmp_path / "t")))
    again = spark.read.parquet(str(tmp_path / "t"))
    lenient = spark.read.option("ignoreCorruptFiles", True).parquet(str(tmp_path / "t"))
    sql = "SELECT * FROM (SELECT sum(id) FROM a WHERE k = 1), (SELECT sum(x) FROM b WHERE k = 2)"
    for a, b, merges in [
        (dirty, dirty, False),
        (*listings, False),
        (lenient, lenient, False),
        (listings[1], again, True),
    ]:
        a.createOrReplaceTempView("a")
        b.createOrReplaceTempView("b")
        oracle.check(spark, sql, on_spark=[oracle.ANY_OPERATOR], modes=[Mode.JIT])
        assert ("MergeAggregates" in optimizer_rules(spark, sql)) == merges


@pytest.mark.parametrize(
    "first",
    ["sum(inverse(k))", "hll_sketch_estimate(hll_sketch_agg(id))", "sum(x / 3)", "first(k)"],
)
def test_only_listed_functions_are_merged(tables, first):
    tables.udf.register("inverse", lambda k: 12 // k, "long")
    sql = f"""SELECT * FROM (SELECT {first} FROM t WHERE k = 4),
              (SELECT count(DISTINCT x) FROM t WHERE k = 0)"""
    oracle.check(tables, sql, on_spark=[oracle.ANY_OPERATOR], modes=[Mode.JIT])
    assert "MergeAggregates" not in optimizer_rules(tables, sql)


CANCELLING = "sum(CASE k WHEN 0 THEN 1e15 WHEN 1 THEN -1e15 ELSE 0.3D END)"


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT {CANCELLING} FROM t GROUP BY ROLLUP (k)",
        f"SELECT {CANCELLING} FROM t JOIN (SELECT odd FROM d) ON k < odd + 3 GROUP BY odd",
        f"SELECT {CANCELLING}, count(DISTINCT k) FILTER (WHERE id > 1) FROM t",
        f"""SELECT {CANCELLING} FROM t
            JOIN (SELECT k, repeat('wide', 9 + odd * 0) AS w FROM d) USING (k) GROUP BY w""",
    ],
)
def test_a_floating_point_sum_is_not_regrouped(tables, sql):
    oracle.check(tables, sql)

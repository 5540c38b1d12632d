"""Native and Spark operators work together in every mix, with AQE on and off."""

from itertools import pairwise

import pytest

from bellows import report
from bellows.compare import plans
from bellows.compare.session import Mode, configured
from harness import oracle

QUERY = """
    WITH sales AS (SELECT * FROM facts UNION ALL SELECT * FROM facts WHERE id < 50)
    SELECT name, day, total, rank() OVER (PARTITION BY name ORDER BY total DESC) AS place
    FROM (SELECT /*+ MERGE(other) */ name, sales.day, sum(sales.price * other.price) AS total,
                 avg(sales.price), count(DISTINCT sales.id % 9)
          FROM sales JOIN days ON sales.day = days.day AND name <> 'day 1'
          JOIN facts other ON sales.id = other.id * 2
          GROUP BY ROLLUP (name, sales.day))
    ORDER BY name, day LIMIT 9"""

KINDS = [
    "BroadcastExchange",
    "BroadcastHashJoin",
    "Exchange",
    "Expand",
    "Filter",
    "HashAggregate",
    "Project",
    "Scan",
    "ShuffledHashJoin",
    "Sort",
    "TakeOrderedAndProject",
    "Union",
    "Window",
]
ALL_KINDS = [*KINDS, "SortMergeJoin"]


@pytest.fixture(scope="module")
def files(application, tmp_path_factory):
    directory = tmp_path_factory.mktemp("planning")
    columns = ["id", "cast(id % 97 / 4 AS DECIMAL(7,2)) AS price", "int(id % 7) AS day"]
    facts = application.range(0, 5000, 1, 2).selectExpr(*columns)
    facts.write.partitionBy("day").parquet(str(directory / "facts"))
    days = application.range(7).selectExpr("int(id) AS day", "concat('day ', id % 4) AS name")
    days.write.parquet(str(directory / "days"))
    return directory


@pytest.fixture(params=["true", "false"], ids=["aqe", "no_aqe"])
def tables(spark, files, request):
    spark.conf.set("spark.sql.adaptive.enabled", request.param)
    for name in ("facts", "days"):
        spark.read.parquet(str(files / name)).createOrReplaceTempView(name)
    return spark


def test_everything_is_native(tables):
    assert {operator.kind for operator in oracle.check(tables, QUERY)} == {
        f"Bellows{kind}" for kind in KINDS
    }


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.smoke] * (kind == "Sort")) for kind in KINDS]
)
def test_one_kind_left_on_spark(tables, kind):
    tables.conf.set("spark.bellows.excludedOperators", kind)
    oracle.check(tables, QUERY, on_spark=ALL_KINDS, reasons=[f"names {kind}"], modes=[Mode.JIT])


def test_dynamic_pruning_reuses_the_join_broadcast(tables):
    sql = "SELECT sum(price) FROM facts JOIN days USING (day) WHERE name = 'day 3'"
    kinds = [operator.kind for operator in oracle.check(tables, sql)]
    assert kinds.count("BellowsBroadcastExchange") == 1
    read = []
    for mode in (Mode.SPARK, Mode.JIT):
        with configured(tables, mode.settings):
            (frame := tables.sql(sql)).collect()
            read.append(plans.files_read(frame))
    assert read[0] == read[1] < 14


def test_the_order_of_a_sort_that_spark_deletes_is_kept(tables):
    joined = "SELECT /*+ MERGE(b) */ a.id FROM facts a JOIN facts b ON a.id = b.id"
    for sql in (
        f"{joined} SORT BY a.id",
        "SELECT id, max(string(price)) FROM facts GROUP BY id SORT BY id",
    ):
        frame = tables.sql(sql)
        ids = [row.id for row in frame.collect()]
        assert all(operator.native for operator in report.operators(frame))
        assert len(ids) == 5000
        assert sum(a > b for a, b in pairwise(ids)) < 4, "more runs than partitions"


@pytest.mark.parametrize("keys", ["id", "price, day", "string(id), double(price)"])
def test_rows_go_to_the_same_partitions_as_in_spark(tables, keys):
    sql = f"SELECT id, spark_partition_id() FROM (SELECT * FROM facts DISTRIBUTE BY {keys})"
    tables.conf.set("spark.sql.adaptive.coalescePartitions.enabled", "false")
    operators = oracle.check(tables, sql, on_spark=[oracle.CALLBACK], modes=[Mode.JIT])
    assert "BellowsExchange" in [operator.kind for operator in operators]


def test_shuffle_record_metrics_count_rows(tables):
    operators = oracle.check(tables, "SELECT id FROM facts DISTRIBUTE BY id", modes=[Mode.JIT])
    (metrics,) = (operator.metrics for operator in operators if operator.kind == "BellowsExchange")
    assert (metrics["shuffleRecordsWritten"], metrics["recordsRead"]) == (5000, 5000)


def test_an_aqe_skew_join_reads_native_blocks(spark):
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    spark.conf.set("spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes", "10k")
    spark.conf.set("spark.sql.adaptive.advisoryPartitionSizeInBytes", "10k")
    hot = "SELECT IF(id % 20 = 0, id, 7) AS id, xxhash64(id) AS v FROM range(0, 20000, 1, 6)"
    operators = oracle.check(spark, f"SELECT * FROM ({hot}) LEFT JOIN range(500) USING (id)")
    assert "BellowsShuffledHashJoin(skew=true)" in [operator.kind for operator in operators]


@pytest.mark.parametrize("threshold", ["1MB", "1"], ids=["coalesced", "one_a_mapper"])
def test_a_join_demoted_to_a_broadcast_reads_locally(spark, threshold):
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    spark.conf.set("spark.sql.adaptive.autoBroadcastJoinThreshold", "4k")
    spark.conf.set("spark.sql.adaptive.coalescePartitions.minPartitionSize", threshold)
    spark.conf.set("spark.sql.adaptive.advisoryPartitionSizeInBytes", threshold)
    sql = "SELECT * FROM range(0, 9000, 1, 3) a JOIN range(99) b ON a.id % 999 = b.id * 2"
    plan = oracle.Reference(spark, sql).check({}).frame._jdf.queryExecution().executedPlan()
    assert "BellowsBroadcastHashJoin" in plan.toString()
    assert "AQEShuffleRead local" in plan.toString()


def test_the_output_of_another_join_is_not_the_build_side(tables):
    """The self-join's inputs are smaller than `facts`, but its output is 40 times larger."""
    tables.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    few = "(SELECT id % 5 AS k FROM range(1000))"
    pairs = f"SELECT a.k FROM {few} a JOIN {few} b USING (k)"
    operators = oracle.check(tables, f"SELECT * FROM facts WHERE id IN ({pairs})", modes=[Mode.JIT])
    assert max(operator.metrics.get("peakMemory", 0) for operator in operators) < 2 << 20


def test_bucketed_tables_join_with_a_native_exchange(spark):
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    with configured(spark, Mode.SPARK.settings):
        spark.range(999).selectExpr("string(id) AS k").write.bucketBy(5, "k").saveAsTable("t")
    operators = oracle.check(spark, "SELECT * FROM t JOIN range(2000) ON k = string(id div 2)")
    assert [operator.kind for operator in operators].count("BellowsExchange") == 1


def test_input_file_name_matches_spark(tables):
    sql = "SELECT input_file_name(), id FROM facts WHERE id < 9"
    oracle.check(tables, sql, on_spark=[oracle.CALLBACK])
    with configured(tables, {"spark.bellows.excludedOperators": "Scan"}):
        oracle.check(tables, sql, on_spark=ALL_KINDS, reasons=["input files whose name"])


def test_rows_too_wide_for_codegen_match_spark_byte_for_byte(spark):
    values = [
        "id % 2 = 0",
        "tinyint(-id % 99)",
        "int(-id)",
        "float(id)",
        "repeated",
        "binary(repeated)",
    ]
    values += ["cast(-id AS DECIMAL(9,2))", "cast(id AS DECIMAL(20,0)) * -12345678901234567"]
    columns = [f"IF(id % 7 = {n % 9}, NULL, {values[n % 8]}) AS c{n}" for n in range(130)]
    rows = "SELECT id, left('twenty-four bytes or less', int(id % 26)) AS repeated FROM range(5000)"
    sql = f"SELECT {', '.join(columns)} FROM ({rows})"
    oracle.check(spark, sql)
    # The bytes must match too, because Spark compares rows as bytes when it groups and sorts them.
    encoded = []
    for mode in (Mode.SPARK, Mode.JIT):
        with configured(spark, mode.settings):
            plan = spark.sql(f"{sql} WHERE id % 333 = 1")._jdf.queryExecution().executedPlan()
            encoded.append([bytes(row.getBytes()) for row in plan.executeCollect()])
    assert encoded[0] == encoded[1]
    assert plan.nodeName() == "BellowsColumnarToRow"


def test_wide_and_long_expressions(spark):
    columns = ", ".join(f"id * {n + 2} + id % {n + 3} AS c{n}" for n in range(300))
    oracle.check(spark, f"SELECT {columns} FROM range(50)")
    branches = " ".join(f"WHEN id % 1100 = {n} THEN id * {n % 17} + {n}" for n in range(1000))
    oracle.check(spark, f"SELECT id, CASE {branches} ELSE -1 END FROM range(5000)")

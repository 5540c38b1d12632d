"""A Python UDF receives only its arguments, and the operators around it stay native."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions

from bellows.compare import plans
from bellows.compare.locations import SPARK_MINOR_VERSION
from bellows.compare.session import Mode, configured
from harness import oracle

PYTHON = ["BatchEvalPython", "ArrowEvalPython"]
ROWS = """SELECT id, nullif(id % 7, 3) AS n, repeat('é', int(id % 20)) AS s, array(id, NULL) AS a,
                 CAST(id / 8 AS DECIMAL(25, 3)) AS d, timestamp_seconds(id * 9999) AS at
          FROM range(0, 25000, 1, 2)"""


@pytest.fixture
def udf_session(spark):
    """A session with the view `t`, and with Python UDFs of each kind registered."""

    def added(n: pd.Series, id: pd.Series) -> pd.Series:
        return n + id

    def lagging(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        yield pd.concat(list(batches)) * 2

    def record(s: pd.Series, a: pd.Series, at: pd.Series) -> pd.DataFrame:
        return pd.DataFrame({"s": s + "!", "a": a, "hour": at.dt.hour})

    def size(id: pd.Series) -> pd.Series:
        return id * 0 + len(id)

    spark.sql(ROWS).createTempView("t")
    for name, function, return_type in [
        ("added", added, "double"),
        ("lagging", lagging, "long"),
        ("record", record, "s string, a array<long>, hour int"),
        ("batch_size", size, "long"),
    ]:
        spark.udf.register(name, functions.pandas_udf(function, return_type))
    for name, arrow in (("pickled", False), ("converted", True)):
        spark.udf.register(name, functions.udf(lambda s, d=1: f"{s}{d}", "string", useArrow=arrow))
    spark.udf.register("one", lambda: 1, "int")
    spark.udf.register("inverse", functions.udf(lambda n: 1 / n, "double", useArrow=False))
    return spark


@pytest.mark.parametrize(
    ("call", "is_columnar"),
    [
        pytest.param("added(n, id * 2), added(id, added(n, 1))", True, marks=pytest.mark.smoke),
        ("record(s, a, at)", True),
        ("converted(d => d, s => s)", True),
        ("lagging(id)", False),
        pytest.param("pickled(pickled(s, d), a)", False, marks=pytest.mark.smoke),
        ("one()", False),
    ],
)
def test_surrounding_operators_stay_native(udf_session, call, is_columnar):
    reference = oracle.Reference(udf_session, f"SELECT *, {call} FROM t WHERE id % 11 > 0")
    plan = plans.final_plan_text(reference.check(Mode.JIT.settings, PYTHON).frame)
    assert "BellowsUnpackColumns" in plan
    assert ("RowToColumnar" not in plan) == (is_columnar and SPARK_MINOR_VERSION >= "4.2")


def test_an_arrow_function_feeds_a_filter_and_an_aggregate(udf_session):
    def length(s: pa.Array) -> pa.Array:
        import pyarrow.compute

        return pyarrow.compute.utf8_length(s)

    udf_session.udf.register("measured", functions.arrow_udf(length, "int"))
    sql = "SELECT n, sum(d), max(measured(s)) FROM t WHERE measured(s) > 3 GROUP BY n"
    oracle.check(udf_session, sql, on_spark=PYTHON, modes=[Mode.JIT])


@pytest.mark.parametrize("rows", ["700", "10000"])
@pytest.mark.parametrize("limit", ["", "LIMIT 99999"])
def test_python_gets_the_same_batch_sizes_as_in_spark(udf_session, rows, limit):
    sql = f"SELECT id, n FROM (SELECT id, batch_size(id) AS n FROM t) WHERE n > 0 {limit}"
    with configured(udf_session, {"spark.sql.execution.arrow.maxRecordsPerBatch": rows}):
        oracle.check(udf_session, sql, on_spark=[oracle.ANY_OPERATOR], modes=[Mode.JIT])


@pytest.mark.parametrize("call", ["inverse(id - 9000)", "added(1 div (id - 9000), id)"])
def test_errors_match_spark(udf_session, call):
    reference = oracle.Reference(udf_session, f"SELECT sum({call}) FROM t", oracle.ANY_OUTCOME)
    assert reference.plain.condition
    reference.check(Mode.JIT.settings, [oracle.ANY_OPERATOR])


def test_frames_reach_python_and_come_back(udf_session):
    frame = udf_session.table("t").select("id", "n", "s", "d")
    tables = []
    for mode in (Mode.SPARK, Mode.JIT):
        with configured(udf_session, mode.settings):
            mapped = frame.mapInArrow(lambda batches: batches, frame.schema)
            grouped = mapped.groupBy("n").applyInPandas(lambda rows: rows.head(9999), frame.schema)
            tables.append(grouped.orderBy("id").toArrow())
    assert tables[0].num_rows == 25_000
    assert tables[0].equals(tables[1])

"""The answer comparison accepts every result that Spark could give, and no other."""

from decimal import Decimal
from math import inf, nan

import pytest

from bellows.compare import ordering
from bellows.compare.answers import Answer, difference
from bellows.compare.rows import QUERY_ERRORS, collect, condition
from bellows.compare.session import Mode


def agrees(expected, rows, **answer_flags):
    return difference(Answer(expected, **answer_flags), rows, lambda: []) is None


@pytest.mark.parametrize("inexact", [False, True])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        (0.0, -0.0),
        (0.0, 1e-300),
        (nan, 1.0),
        (inf, -inf),
        (inf, 1.7e308),
        (1.0, 1.00000001),
        (None, 0),
        (None, nan),
        (True, 1),
        (10**18, 10**18 + 1),
        (Decimal("1e20"), Decimal("100000000000000000000.01")),
        ("a", "a "),
        ([1, 2], [2, 1]),
        ([1.0], [1.0, 1.0]),
        ([0.0], [-0.0]),
        ({"a": 1.0}, {"b": 1.0}),
        ({"a": 1.0}, {"a": 2.0}),
    ],
)
def test_different_values_differ(left, right, inexact):
    assert not agrees([(left,)], [(right,)], inexact=inexact)
    assert not agrees([(right,)], [(left,)], inexact=inexact)


@pytest.mark.parametrize("inexact", [False, True])
def test_equal_values_agree(inexact):
    def row():
        return (float("nan"), -0.0, inf, None, bytearray(b"\xff"), [(1, {float("nan"): 2.0})])

    assert agrees([row()], [row()], inexact=inexact)
    assert agrees([row()], [row()], inexact=inexact, ordered=True)


def test_only_aggregates_get_a_tolerance():
    expected = [("a", 1.0), ("a", 10.0), ("b", [3.0])]
    rows = [("b", [3.0 + 1e-12]), ("a", 10.0 - 1e-12), ("a", 1.0)]
    assert agrees(expected, rows, inexact=True)
    assert not agrees(expected, rows)


@pytest.mark.parametrize("inexact", [False, True])
def test_rows_are_a_multiset(inexact):
    one, two = (1.0,), (2.0,)
    assert agrees([one, one, two], [two, one, one], inexact=inexact)
    assert not agrees([one, one, two], [one, two, two], inexact=inexact)
    assert not agrees([one, one], [one], inexact=inexact)
    assert not agrees([], [()], inexact=inexact)


@pytest.fixture
def plain_spark(spark):
    for key, value in Mode.SPARK.settings.items():
        spark.conf.set(key, value)
    spark.sql("CREATE TEMPORARY VIEW t AS SELECT id, id div 3 AS k FROM range(9)")
    return spark


@pytest.mark.parametrize(
    ("query", "right", "wrong"),
    [
        ("SELECT id FROM t WHERE id < 5 ORDER BY k", [2, 0, 1, 4, 3], [0, 1, 3, 2, 4]),
        ("SELECT id FROM t ORDER BY k LIMIT 4", [2, 1, 0, 5], [0, 1, 2, 6]),
        ("SELECT id FROM t ORDER BY k LIMIT 5", [0, 1, 2, 5, 3], [0, 1, 2, 3, 3]),
        ("SELECT id FROM t ORDER BY -k LIMIT 2 OFFSET 2", [6, 5], [5, 6]),
        ("SELECT id FROM t ORDER BY id DESC LIMIT 2", [8, 7], [7, 8]),
        ("WITH c AS (FROM t) SELECT id + 1 FROM c ORDER BY k LIMIT 1", [3], [4]),
        ("SELECT id FROM t WHERE id > 2 LIMIT 2", [8, 5], [8, 2]),
        ("SELECT id FROM range(5000) ORDER BY id div 4000 LIMIT 1", [3999], [4000]),
    ],
)
def test_ties_allow_only_results_that_spark_could_give(plain_spark, query, right, wrong):
    frame = plain_spark.sql(query)
    expected = ordering.expected_answer(frame, collect(frame))
    ties = ordering.find_ties(frame, expected)
    assert difference(expected, [(value,) for value in right], lambda: ties) is None
    assert difference(expected, [(value,) for value in wrong], lambda: ties) is not None


def test_only_an_order_dependent_aggregate_is_inexact(plain_spark):
    assert ordering.expected_answer(plain_spark.sql("SELECT stddev(id) FROM t"), []).inexact
    assert not ordering.expected_answer(plain_spark.sql("SELECT max(id / 3) FROM t"), []).inexact


def test_rows_keep_values_that_python_cannot_hold(plain_spark):
    frame = plain_spark.sql("SELECT date_from_unix_date(9999999), struct(timestamp_micros(-1))")
    assert collect(frame) == [(9999999, (-1,))]


def test_an_error_is_named_by_its_condition(plain_spark):
    with pytest.raises(QUERY_ERRORS) as raised:
        collect(plain_spark.sql("SELECT 1 / id FROM t"))
    assert condition(raised.value) == "DIVIDE_BY_ZERO"

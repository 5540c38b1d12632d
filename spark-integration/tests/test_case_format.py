"""The SQL case parser attaches annotations to their query, and rejects malformed files."""

import pytest

from bellows.compare.locations import SPARK_MINOR_VERSION
from harness import cases


def parse(tmp_path, text):
    path = tmp_path / "sample.sql"
    path.write_text(text)
    return cases.parse(path)


def test_annotations_belong_to_the_next_query(tmp_path):
    (case,) = parse(
        tmp_path,
        "-- A remark.\n-- case: one\nSET a=b;\n-- spark: Project, Filter\n-- reason: why\n"
        "-- raises: X\n(SELECT ';'\n  FROM t);\nSELECT 2;\n",
    )
    assert case.id == "sample/one"
    assert case.statements == [
        cases.Statement("SET a=b", 3),
        cases.Statement("(SELECT ';'\n  FROM t)", 7, ["Project", "Filter"], ["why"], "X"),
        cases.Statement("SELECT 2", 9),
    ]
    assert [statement.is_query for statement in case.statements] == [False, True, True]


def test_annotations_for_some_spark_versions(tmp_path):
    (case,) = parse(
        tmp_path,
        "-- case: a\n-- raises: X\n-- raises on 0.1: Y\n-- ends on 0.1: why\nSELECT 1;\n"
        f"-- raises: X\n-- raises on 0.1 {SPARK_MINOR_VERSION}: nothing\nSELECT 2;\n"
        f"-- ends on {SPARK_MINOR_VERSION}: why\nSELECT 3;",
    )
    assert [statement.raises for statement in case.statements] == ["X", None]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("SELECT 1;", "sample.sql:1: a statement comes before the first"),
        ("-- case: a\nSELECT 1\n-- case: b\nSELECT 1;", "does not end with ';'"),
        ("-- case: a\nSELECT 1;\n-- raises: X", "has no query"),
        ("-- case: a\nSET a=b;", "a has no query"),
        ("-- case: a\n-- raises: X\nDROP TABLE t;", "not a query"),
        ("-- case: a\n-- ends: why\nSELECT 1;", "needs the Spark versions"),
        ("-- case: a\nSELECT 1;\n-- case: a\nSELECT 1;", "a appears twice"),
    ],
)
def test_a_malformed_file_is_refused(tmp_path, text, problem):
    with pytest.raises(cases.CaseFormatError, match=problem):
        parse(tmp_path, text)

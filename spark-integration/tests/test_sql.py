"""Runs the cases in tests/sql against plain Spark."""

import pytest

from bellows.compare.locations import ROOT
from bellows.compare.session import Mode, configured
from harness import cases, oracle

CASES = [case for path in sorted(ROOT.glob("tests/sql/*.sql")) for case in cases.parse(path)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_case(spark, case):
    if not case.statements:
        pytest.skip(case.ends)
    failures = []
    for statement in case.statements:
        if not statement.is_query:
            with configured(spark, Mode.SPARK.settings):
                spark.sql(statement.sql)
            continue
        try:
            oracle.check(
                spark,
                statement.sql,
                on_spark=statement.on_spark,
                reasons=statement.reasons,
                raises=statement.raises,
            )
        except AssertionError as failure:
            failures.append(f"{case.path.name}:{statement.line}: {statement.sql[:500]}\n{failure}")
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)

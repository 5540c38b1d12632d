"""TPC-DS queries on small data give Spark's answers, fully native or mixed with Spark operators."""

import os
import re
from pathlib import Path

import pytest

from bellows.compare import plans, session, tpcds
from bellows.compare.session import Mode, configured
from harness import oracle

SCALE = 0.1
PLANS = Path(__file__).with_name("plans")
NO_AQE = {"spark.sql.adaptive.enabled": "false"}

# At this scale, q90 divides by a count of zero rows.
RAISES = {"q90": "DIVIDE_BY_ZERO"}


@pytest.fixture(scope="module")
def tables(application):
    spark = application.newSession()
    session.register_tables(spark, tpcds.tables(SCALE))
    # The broadcast limits are scaled down with the data, so that joins of fact tables still
    # shuffle.
    spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "1MB")
    spark.conf.set("spark.bellows.maxBroadcastSize", "4MB")
    return spark


SMOKE = ["q5", "q16", "q22", "q24a", "q28", "q51", "q72", "q97"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.smoke] * (name in SMOKE)) for name in tpcds.QUERIES],
)
def test_answer(tables, name, thorough):
    reference = oracle.Reference(tables, tpcds.query(name), RAISES.get(name))
    operators = reference.check(Mode.JIT.settings).operators
    assert all(operator.native for operator in operators)
    assert all(operator.native for operator in reference.check(oracle.INLINING).operators)

    kinds = sorted({re.sub(r"^Bellows|\(.*", "", operator.kind) for operator in operators})
    variants = [(NO_AQE, ())]
    variants += [
        ({"spark.bellows.excludedOperators": kind}, [oracle.ANY_OPERATOR]) for kind in kinds
    ]
    # Without --thorough, every second query runs one variant, chosen in rotation.
    index = tpcds.QUERIES.index(name)
    sample = [variants[index // 2 % len(variants)]] if index % 2 == 0 else []
    for settings, on_spark in variants if thorough else sample:
        reference.check(settings, on_spark)


@pytest.mark.parametrize("name", tpcds.QUERIES)
def test_plan(tables, name):
    """Compares the plan with its snapshot, which `INSTA_UPDATE=always` rewrites.

    AQE is off, because its plan can depend on which stage ends first.
    """
    with configured(tables, NO_AQE | {"spark.sql.maxMetadataStringLength": "9999"}):
        outline = plans.outline(tables.sql(tpcds.query(name)))
    path = PLANS / f"{name}.txt"
    if os.environ.get("INSTA_UPDATE") == "always":
        path.write_text(outline)
    assert outline == path.read_text()

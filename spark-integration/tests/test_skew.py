"""Skewed partitions are split in every join shape where that is sound, and in no other."""

import random
import re

import pytest

from bellows import report
from bellows.compare import balance, plans
from bellows.compare.session import Mode, configured
from harness import change_log, oracle, skew

RULE_OFF = {"spark.bellows.excludedRules": "SplitSkewedJoins"}
SPLIT = "(skew=true)"


@pytest.fixture(scope="module")
def database(application):
    spark = application.newSession()
    spark.sql("CREATE DATABASE skewed")
    spark.sql("USE skewed")
    for statement in skew.tables(rows=48_000, keys=2000, files=16):
        spark.sql(statement)
    yield "skewed"
    spark.sql("DROP DATABASE skewed CASCADE")


@pytest.fixture
def tables(application, database):
    spark = application.newSession()
    spark.sql(f"USE {database}")
    for key, value in skew.settings(threshold="40k", advisory="16k").items():
        spark.conf.set(key, value)
    # Spark would otherwise coalesce all the ordinary partitions into one task.
    spark.conf.set("spark.sql.adaptive.coalescePartitions.minPartitionSize", "1k")
    spark.conf.set("spark.bellows.expectedCores", "256")
    return spark


def final_plan(spark, query, settings=None, on_spark=()):
    return plans.final_plan_text(
        oracle.Reference(spark, query).check(settings or {}, on_spark).frame
    )


@pytest.mark.parametrize(("name", "sql"), skew.queries().items(), ids=skew.queries())
def test_no_task_reads_much(tables, name, sql):
    reference = oracle.Reference(tables, sql)
    with balance.job_group(tables) as jobs:
        plan = plans.final_plan_text(reference.check({}).frame)
    measured = balance.measure(tables, jobs)
    assert measured.rows_share < 0.1, plan
    # Splitting the hot partition adds fewer tasks than the shuffle has partitions.
    assert measured.tasks < 2 * skew.PARTITIONS, plan
    unsplit = plans.final_plan_text(reference.check(RULE_OFF).frame)
    added = 1 if name.startswith("grouped") else 0
    assert plan.count("BellowsExchange") == unsplit.count("BellowsExchange") + added
    assert plan.count("BellowsSort") == unsplit.count("BellowsSort")


@pytest.mark.parametrize("shape", ["bucketed", "aggregate", "grouped"])
def test_a_plan_without_skew_is_unchanged(tables, shape):
    sql = skew.queries()[shape].replace("facts", "(SELECT * FROM facts WHERE k > 0)")
    with_rule, without = (
        re.sub(r"\d+", "", final_plan(tables, sql, settings)) for settings in ({}, RULE_OFF)
    )
    assert with_rule == without
    assert SPLIT not in with_rule


@pytest.mark.parametrize(
    "setting",
    [
        RULE_OFF,
        {"spark.sql.adaptive.skewJoin.enabled": "false"},
        {"spark.sql.adaptive.skewJoin.skewedPartitionFactor": "999"},
        {"spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "9m"},
        # The other core takes almost as long over the remaining 40% of the rows.
        {"spark.bellows.expectedCores": "2"},
    ],
)
def test_settings_can_prevent_a_split(tables, setting):
    with configured(tables, setting):
        (frame := tables.sql(skew.queries()["aggregate"])).collect()
    assert SPLIT not in plans.final_plan_text(frame)


def test_the_split_is_shown_and_its_pieces_share_a_hash_table(tables):
    frame = tables.sql(skew.queries()["bucketed"])
    assert change_log.rules_applied(tables, frame.collect) == {"SplitSkewedJoins"}
    assert "AQEShuffleRead skewed" in plans.final_plan_text(frame)
    assert re.search(r"BellowsRepeat 1 partitions for 1\d pieces", plans.final_plan_text(frame))
    operators = report.operators(frame)
    (scan,) = (operator for operator in operators if "bucketed_keys" in operator.name)
    assert scan.metrics["numOutputRows"] == 2000


@pytest.mark.parametrize(
    "joined",
    [
        "facts FULL JOIN (SELECT k, max(weight) AS w FROM keys GROUP BY k) USING (k)",
        "(SELECT k, max(weight) AS w FROM keys GROUP BY k) LEFT JOIN facts USING (k)",
        "facts JOIN (SELECT k, first(weight) AS w FROM keys GROUP BY k) USING (k)",
        "facts JOIN (SELECT k, sign(1 + rand()) AS w FROM bucketed_keys) USING (k)",
        "(SELECT k, noise, count(*) OVER (PARTITION BY k) AS w FROM facts) JOIN keys USING (k)",
    ],
)
def test_an_unsound_split_is_not_made(tables, joined):
    sql = f"SELECT count(*), sum(w), max(noise) FROM {joined}"
    assert SPLIT not in final_plan(tables, sql, on_spark=[oracle.ANY_OPERATOR])


def test_every_piece_sees_the_same_winner_of_a_tie(tables):
    """A repeated window breaks ties by its other columns, so the smallest `id` ranks first."""
    rows = "SELECT id % 2000 AS k, 7999 - id AS id FROM range(0, 8000, 1, 4)"
    ranked = f"SELECT *, row_number() OVER (PARTITION BY k ORDER BY k) AS n FROM ({rows})"
    frame = tables.sql(f"SELECT max(r.id) FROM facts JOIN ({ranked}) r USING (k) WHERE n = 1")
    assert frame.collect() == [(1999,)]
    assert SPLIT in plans.final_plan_text(frame)


def test_a_repeated_floating_point_sum_reads_its_rows_in_one_order(tables):
    means = "SELECT k, avg(weight / 7) AS mean FROM keys GROUP BY k"
    plan = final_plan(tables, f"SELECT sum(mean), max(noise) FROM facts JOIN ({means}) USING (k)")
    assert re.search(
        r"BellowsRepeat.*\n.*BellowsHashAggregate.*\n.*BellowsSort \[k.*sum.*count", plan
    )


@pytest.mark.parametrize("above", [lambda rows: rows, lambda rows: rows.coalesce(1)])
def test_a_repartition_that_spark_deletes_still_holds(tables, above):
    joined = tables.sql("SELECT k, noise FROM facts JOIN bucketed_keys USING (k)")
    frame = above(joined.repartition("k").selectExpr("k", "noise", "spark_partition_id() AS p"))
    assert len({row.p for row in frame.collect() if row.k == 0}) == 1


def random_join(seed):
    """Returns a query and an operator to exclude.

    The query joins two or three inputs on one key. The first input is skewed, and the others may
    be.
    """
    pick = random.Random(seed).choice
    hot = pick(["0", "17", "NULL"])

    def skewed(name, key):
        rows = f"FROM facts WHERE id % {pick([1, 2])} = 0 AND (k = 0 OR id % 97 = 0)"
        return (
            f"SELECT IF(k = 0, {key}, k) AS k, {pick(['noise % 99', 'constant'])} AS {name} {rows}"
        )

    def other(name):
        return pick(
            [
                f"SELECT k, weight AS {name} FROM keys WHERE weight <> {pick([0, 5])}",
                f"SELECT k, weight AS {name} FROM bucketed_keys",
                f"SELECT k, max(weight) AS {name} FROM keys GROUP BY k",
                f"SELECT k, rank() OVER (PARTITION BY k ORDER BY weight) AS {name} FROM keys",
                skewed(name, {"b": "-1", "c": "-2"}[name]),
            ]
        )

    joined, values = f"({skewed('a', hot)}) a", ["a"]
    for name in ["b", "c"][: pick([1, 1, 2])]:
        kind = pick(["INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL", "LEFT SEMI", "LEFT ANTI"])
        condition = f"a.k = {name}.k" + pick(["", f" AND a % 3 <> {name} % 3"])
        if " " not in kind and name == "b" and pick([True, False]):
            joined = f"({other(name)}) {name} {kind} JOIN {joined} ON {condition}"
        else:
            joined += f" {kind} JOIN ({other(name)}) {name} ON {condition}"
        values += [] if " " in kind else [name]
    totals = ", ".join(f"count({value}), sum({value})" for value in values)
    keys = pick(["a.k % 7", "a.k", "a.k, a % 2"])
    hint = pick(["", "", "/*+ SHUFFLE_HASH(b) */"])
    excluded = pick(["", "", "", "ShuffledHashJoin", "Exchange", "HashAggregate"])
    return f"SELECT {hint} {keys}, count(*), {totals} FROM {joined} GROUP BY {keys}", excluded


def test_random_joins(tables, thorough):
    tables.conf.set("spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes", "20k")
    seeds, split = range(200 if thorough else 20), 0
    for seed in seeds:
        sql, excluded = random_join(seed)
        settings = Mode.JIT.settings | {"spark.bellows.excludedOperators": excluded}
        try:
            split += SPLIT in final_plan(
                tables, sql, settings, [oracle.ANY_OPERATOR] if excluded else []
            )
        except AssertionError as failure:
            raise AssertionError(f"seed {seed}: {sql}") from failure
    assert len(seeds) > split >= len(seeds) / 4

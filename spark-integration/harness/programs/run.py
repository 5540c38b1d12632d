"""Runs programs on plain Spark and with the plugin, and shrinks those that differ."""

import shutil
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow.parquet
from pyspark.sql import DataFrame, SparkSession, functions

from bellows.compare import rows
from bellows.compare.answers import Answer, difference, same
from bellows.compare.session import Mode, configured
from harness import change_log
from harness.programs import tables
from harness.programs.program import Program, generate
from harness.programs.steps import Known

# AQE's plan depends on which stage ends first, so Spark can have several answers to one program.
_RERUNS = 4
_NO_SKEW_SPLITS = {"spark.sql.adaptive.skewJoin.enabled": "false"}


@dataclass(frozen=True)
class _Outcome:
    """Each written file's rows or else one list of all, and what `observe` saw. Or an error."""

    parts: list[list[rows.Row]] = field(default_factory=list)
    observed: str = ""
    condition: str | None = None
    message: str = ""

    @property
    def rows(self) -> list[rows.Row]:
        return [row for part in self.parts for row in part]


def _is_partitioned(outcome: _Outcome) -> bool:
    keys = [{row[0] for row in part} for part in outcome.parts]
    return sum(map(len, keys)) == len(set().union(*keys))


def _is_sorted(outcome: _Outcome) -> bool:
    keys = [[(row[0] is not None, row[0]) for row in part] for part in outcome.parts]
    return all(part == sorted(part) for part in keys)


def _difference(
    program: Program, spark: _Outcome, ours: _Outcome, known: Known | None = None
) -> str | None:
    """How ours is not Spark's answer. Skipping work may remove an error, but never add one."""
    if spark.condition or ours.condition:
        is_right = ours.condition in (spark.condition, None)
        return (
            None if is_right else f"Spark gives {spark.condition or 'rows'}, and we {ours.message}"
        )
    known = known or program.known
    assert known
    if problem := difference(Answer(spark.rows, inexact=True), ours.rows, list):
        return problem
    if spark.observed != ours.observed:
        return f"Spark observes {spark.observed}, and we {ours.observed}"
    if (known.positioned or known.ordered) and not same(spark.rows, ours.rows, inexact=True):
        return "the rows are in another order"
    if program.writes and known.placed and [*map(len, spark.parts)] != [*map(len, ours.parts)]:
        return "the rows are in other files"
    if program.writes and known.partitioned and _is_partitioned(spark) > _is_partitioned(ours):
        return "a key is in several files"
    if program.writes and known.sorted and _is_sorted(spark) > _is_sorted(ours):
        return "a file is not sorted"
    return None


class Fuzzer:
    def __init__(self, spark: SparkSession, folder: Path) -> None:
        self.spark, self.output = spark, folder / "output"
        # How programs ended, and in how many each rule fired.
        self.outcomes: Counter[str] = Counter()
        self.rules: Counter[str] = Counter()
        for key, value in tables.SETTINGS.items():
            spark.conf.set(key, value)
        with configured(spark, Mode.SPARK.settings):
            frames = tables.create(spark, folder)

        def halved(value: int | None) -> int | None:
            return value and value // 2

        self.names: dict[str, Any] = frames | {
            "spark": spark,
            "E": functions.expr,
            "COLUMNS": tables.COLUMNS,
            "cached": lambda frame: frame.cache(),
            "plain_udf": functions.udf(halved, "long", useArrow=False),
            "arrow_udf": functions.udf(halved, "long", useArrow=True),
        }

    def _written(self, frame: DataFrame) -> list[list[rows.Row]]:
        shutil.rmtree(self.output, ignore_errors=True)
        frame.write.parquet(str(self.output))
        files = map(pyarrow.parquet.read_table, sorted(self.output.glob("part-*")))
        return [[tuple(row.values()) for row in file.to_pylist()] for file in files if len(file)]

    def _run(self, program: Program, mode: Mode) -> _Outcome:
        settings = mode.settings | dict(program.settings)
        # Spark's own layout would otherwise depend on compressed sizes, which nobody asked for.
        if program.writes:
            settings["spark.sql.adaptive.coalescePartitions.enabled"] = "false"
        with configured(self.spark, settings):
            try:
                frame: DataFrame = eval(program.source, self.names)
                if program.writes:
                    return _Outcome(self._written(frame))
                collected = rows.collect(frame)
                return _Outcome(
                    [collected], frame._jdf.queryExecution().observedMetrics().toString()
                )
            except rows.QUERY_ERRORS as error:
                return _Outcome(condition=rows.root_condition(error), message=rows.describe(error))
            finally:
                if "cached" in program.source:
                    self.spark.catalog.clearCache()

    def _problem(self, program: Program) -> str | None:
        return _difference(program, self._run(program, Mode.SPARK), self._run(program, Mode.JIT))

    def _shrunk(self, program: Program, problem: str) -> str:
        for smaller in program.smaller():
            if found := self._problem(smaller):
                return self._shrunk(smaller, found)
        return f"# {problem[:600]}\n{program}"

    def _spark_lost_repartition(self, program: Program, spark: _Outcome, ours: _Outcome) -> bool:
        """Spark drops a repartition by a join's key, and may then split that join's hot key."""
        assert program.known
        if not (program.writes and program.known.partitioned) or _is_partitioned(spark):
            return False
        with configured(self.spark, _NO_SKEW_SPLITS):
            return _difference(program, self._run(program, Mode.SPARK), ours) is None

    def _spark_deleted_sort(self, program: Program, spark: _Outcome, ours: _Outcome) -> bool:
        """Spark's optimiser deletes a sort under a join, which leaves the rows' order open."""
        assert program.known
        if program.known.positioned or "cached" in program.source:
            return False
        with configured(self.spark, Mode.SPARK.settings):
            frame: DataFrame = eval(program.source, self.names)
            plan = frame._jdf.queryExecution().optimizedPlan().toString()
        unordered = replace(program.known, ordered=False)
        return "Sort [" not in plan and _difference(program, spark, ours, unordered) is None

    def check(self, seed: int) -> str | None:
        """The smallest program found that differs as this seed's does, if it does."""
        program = generate(seed)
        spark = self._run(program, Mode.SPARK)
        with change_log.recorded(self.spark) as applied:
            ours = self._run(program, Mode.JIT)
        self.rules.update(applied)
        problem = _difference(program, spark, ours)
        if problem is None:
            avoided = spark.condition and not ours.condition
            self.outcomes["error avoided" if avoided else spark.condition or "same rows"] += 1
            return None
        reruns = (self._run(program, Mode.SPARK) for _ in range(_RERUNS))
        if any(_difference(program, other, ours) is None for other in reruns):
            self.outcomes["one of Spark's several answers"] += 1
            return None
        if self._spark_lost_repartition(program, spark, ours):
            self.outcomes["repartition kept where Spark loses it"] += 1
            return None
        if self._spark_deleted_sort(program, spark, ours):
            self.outcomes["other order where Spark deletes the sort"] += 1
            return None
        self.outcomes["different"] += 1
        return f"# seed {seed}\n{self._shrunk(program, problem)}"

"""Reads the plugin's report of which operators of an executed query ran natively."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Operator:
    """One operator of an executed physical plan, with its SQL metrics."""

    name: str
    native: bool
    # Why the operator fell back to Spark, if the plugin recorded a reason.
    reason: str | None
    metrics: dict[str, float]

    @property
    def kind(self) -> str:
        """The name without its details: `Scan` for `Scan parquet default.t`."""
        return self.name.split()[0]

    @property
    def is_table_scan(self) -> bool:
        return "parquet" in self.name.lower() or self.kind in ("BatchScan", "BellowsScan")


def jvm_api(frame: DataFrame) -> Any:
    """Returns the `dev.bellows.Bellows` object of the frame's JVM."""
    return getattr(frame.sparkSession._jvm, "dev.bellows.Bellows")


def operators(frame: DataFrame) -> list[Operator]:
    """Returns the final plan's operators, without wrapper, transition, reuse and subquery nodes."""
    return _parse_report(jvm_api(frame).report(frame._jdf))


@contextmanager
def recorded(spark: SparkSession) -> Iterator[list[Operator]]:
    """Records the operators of every query that runs in the block, including inside commands.

    The yielded list is filled when the block exits.
    """
    recording = getattr(spark._jvm, "dev.bellows.Bellows").record(spark._jsparkSession)
    recorded_operators: list[Operator] = []
    try:
        yield recorded_operators
    finally:
        recorded_operators += _parse_report(recording.stop())


def _parse_report(report: str) -> list[Operator]:
    """Skips neutral nodes, which do no work on rows and so are neither native nor fallbacks."""
    return [
        Operator(node["name"], node["native"], node["reason"], node["metrics"])
        for node in json.loads(report)["operators"]
        if not node["neutral"]
    ]

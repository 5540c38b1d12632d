"""Reads the plugin's account of which operators of an executed query ran natively."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession


@dataclass(frozen=True)
class Operator:
    name: str
    native: bool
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
    """The JVM's `dev.bellows.Bellows`."""
    return getattr(frame.sparkSession._jvm, "dev.bellows.Bellows")


def operators(frame: DataFrame) -> list[Operator]:
    """The final plan's operators, without wrappers, transitions, reuse and subquery nodes."""
    return _parsed(jvm_api(frame).report(frame._jdf))


@contextmanager
def recorded(spark: SparkSession) -> Iterator[list[Operator]]:
    """Gives a list that at the end holds the operators of all that ran, inside commands too."""
    recording = getattr(spark._jvm, "dev.bellows.Bellows").record(spark._jsparkSession)
    found: list[Operator] = []
    try:
        yield found
    finally:
        found += _parsed(recording.stop())


def _parsed(report: str) -> list[Operator]:
    return [
        Operator(node["name"], node["native"], node["reason"], node["metrics"])
        for node in json.loads(report)["operators"]
        if not node["neutral"]
    ]

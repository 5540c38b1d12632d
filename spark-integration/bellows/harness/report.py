"""Reads the plugin's account of which operators of an executed query ran natively."""

import json
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame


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


def bellows(frame: DataFrame) -> Any:
    """The JVM's `dev.bellows.Bellows`."""
    return getattr(frame.sparkSession._jvm, "dev.bellows.Bellows")


def operators(frame: DataFrame) -> list[Operator]:
    """The final plan's operators, without wrappers, transitions, reuse and subquery nodes."""
    return [
        Operator(node["name"], node["native"], node["reason"], node["metrics"])
        for node in json.loads(bellows(frame).report(frame._jdf))["operators"]
        if not node["neutral"]
    ]

"""What one engine did with one query."""

import statistics
from dataclasses import dataclass, field

from bellows.compare.answers import Answer, Tie
from bellows.compare.balance import Balance
from bellows.report import Operator


@dataclass
class Measurement:
    error: str | None = None
    # The timed runs.
    seconds: list[float] = field(default_factory=list)
    answer: Answer = field(default_factory=lambda: Answer([]))
    # Spark's name for each column's type.
    types: list[str] = field(default_factory=list)
    files_read: int | None = None
    balance: Balance | None = None
    # The process's peak so far, for an engine with a small heap.
    mib_outside_heap: float | None = None
    # Bellows's operators in every run, warm-ups first.
    runs: list[list[Operator]] = field(default_factory=list)

    # Whether it is from an earlier run of the tool.
    reused: bool = False

    # Plain Spark only: its ties, once a check has needed them.
    ties: list[Tie] | None = None

    # The other engines only: how the answer differs from Spark's.
    difference: str | None = None

    @property
    def median(self) -> float | None:
        return None if self.error else statistics.median(self.seconds)

    @property
    def operators(self) -> list[Operator]:
        return self.runs[-1] if self.runs else []

    @property
    def on_jvm(self) -> list[Operator]:
        return [operator for operator in self.operators if not operator.native]

    @property
    def native_share(self) -> float | None:
        """The share of the final plan's operators that were native."""
        return 1 - len(self.on_jvm) / len(self.operators) if self.operators else None

    def total(self, metric: str, run: int) -> float:
        """A native metric in one run, summed over the operators."""
        return sum(each.metrics.get(metric, 0) for each in self.runs[run] if each.native)

    @property
    def seconds_outside_scans(self) -> float:
        """The median time, summed over tasks, in native operators other than table scans."""
        return statistics.median(
            sum(op.metrics.get("nanos", 0) for op in run if op.native and not op.is_table_scan)
            / 1e9
            for run in self.runs[-len(self.seconds) :]
        )

"""Measures how evenly a query's shuffled data was spread over its tasks."""

import heapq
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.sql import SparkSession

from bellows.compare.plans import items

PROJECTED_CORES = 200

_groups = itertools.count()


@dataclass(frozen=True)
class Balance:
    """The most that one task read, as a share of all that was shuffled."""

    bytes_share: float
    rows_share: float
    # Of the stage that read the most rows.
    tasks: int
    projected_seconds: float


@contextmanager
def job_group(spark: SparkSession) -> Iterator[str]:
    """Runs jobs in a new group, and gives its name."""
    name = f"balance-{next(_groups)}"
    spark.sparkContext.setJobGroup(name, "")
    try:
        yield name
    finally:
        spark.sparkContext._jsc.sc().clearJobGroup()


def makespan(seconds: list[float], cores: int) -> float:
    """When the last task ends, if each in turn starts on the first core that is free."""
    free = [0.0] * cores
    for task in seconds:
        heapq.heapreplace(free, free[0] + task)
    return max(free)


def measure(spark: SparkSession, group: str) -> Balance:
    context, tracker = spark.sparkContext._jsc.sc(), spark.sparkContext.statusTracker()
    context.listenerBus().waitUntilEmpty()
    jobs = [tracker.getJobInfo(job) for job in tracker.getJobIdsForGroup(group)]

    def tasks_of(stage: int) -> list[Any]:
        tasks = items(context.statusStore().taskList(stage, 0, 1_000_000))
        return [task.taskMetrics().get() for task in sorted(tasks, key=lambda task: task.index())]

    stages = [tasks_of(stage) for stage in {id for job in jobs if job for id in job.stageIds}]
    read = [task.shuffleReadMetrics() for stage in stages for task in stage]
    written = [task.shuffleWriteMetrics() for stage in stages for task in stage]
    most_bytes = max(each.localBytesRead() + each.remoteBytesRead() for each in read)
    most_rows = max(each.recordsRead() for each in read)
    heaviest = max(stages, key=lambda s: sum(task.shuffleReadMetrics().recordsRead() for task in s))
    return Balance(
        most_bytes / max(1, sum(each.bytesWritten() for each in written)),
        most_rows / max(1, sum(each.recordsWritten() for each in written)),
        len(heaviest),
        makespan([task.executorRunTime() / 1000 for task in heaviest], PROJECTED_CORES),
    )

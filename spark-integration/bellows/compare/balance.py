"""Measures a query's shuffled data, and how evenly it was spread over the tasks."""

import heapq
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.sql import SparkSession

from bellows.compare.plans import to_list

# The size of the hypothetical cluster for `Balance.projected_seconds`.
PROJECTED_CORES = 200

_job_group_ids = itertools.count()


@dataclass(frozen=True)
class Balance:
    """How much of a query's shuffled data its busiest task read."""

    # The most that any one task read, as a fraction of all that was shuffled.
    bytes_share: float
    rows_share: float
    # The number of tasks in the stage that read the most rows.
    tasks: int
    # How long that stage would take on `PROJECTED_CORES` cores.
    projected_seconds: float


@contextmanager
def job_group(spark: SparkSession) -> Iterator[str]:
    """Runs the block's jobs in a new job group, and yields the group's name."""
    name = f"balance-{next(_job_group_ids)}"
    spark.sparkContext.setJobGroup(name, "")
    try:
        yield name
    finally:
        spark.sparkContext._jsc.sc().clearJobGroup()


def makespan(seconds: list[float], cores: int) -> float:
    """Returns when the last task ends, if each task in turn starts on the first free core."""
    free_at = [0.0] * cores
    for task in seconds:
        heapq.heapreplace(free_at, free_at[0] + task)
    return max(free_at)


def _stages(spark: SparkSession, group: str) -> set[int]:
    """Returns the stages of one job group, once Spark's status store has all their metrics."""
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    tracker = spark.sparkContext.statusTracker()
    jobs = [tracker.getJobInfo(job) for job in tracker.getJobIdsForGroup(group)]
    return {stage for job in jobs if job for stage in job.stageIds}


def shuffled_bytes(spark: SparkSession, group: str) -> int:
    """Returns the bytes that the jobs of one job group wrote to shuffle files."""
    store, tracker = spark.sparkContext._jsc.sc().statusStore(), spark.sparkContext.statusTracker()
    # The store forgets old stages, starting with those that were skipped.
    known = [stage for stage in _stages(spark, group) if tracker.getStageInfo(stage)]
    return sum(store.lastStageAttempt(stage).shuffleWriteBytes() for stage in known)


def measure(spark: SparkSession, group: str) -> Balance:
    """Measures the jobs of one job group, from the task metrics in Spark's status store."""
    context = spark.sparkContext._jsc.sc()

    def task_metrics(stage: int) -> list[Any]:
        first_attempt, max_tasks = 0, 1_000_000
        tasks = to_list(context.statusStore().taskList(stage, first_attempt, max_tasks))
        return [task.taskMetrics().get() for task in sorted(tasks, key=lambda task: task.index())]

    stages = [task_metrics(stage) for stage in _stages(spark, group)]
    read = [task.shuffleReadMetrics() for stage in stages for task in stage]
    written = [task.shuffleWriteMetrics() for stage in stages for task in stage]
    most_bytes = max(metrics.localBytesRead() + metrics.remoteBytesRead() for metrics in read)
    most_rows = max(metrics.recordsRead() for metrics in read)
    heaviest_stage = max(
        stages, key=lambda s: sum(task.shuffleReadMetrics().recordsRead() for task in s)
    )
    return Balance(
        most_bytes / max(1, sum(metrics.bytesWritten() for metrics in written)),
        most_rows / max(1, sum(metrics.recordsWritten() for metrics in written)),
        len(heaviest_stage),
        makespan([task.executorRunTime() / 1000 for task in heaviest_stage], PROJECTED_CORES),
    )

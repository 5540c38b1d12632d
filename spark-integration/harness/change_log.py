"""Finds which Bellows rules changed a plan, by reading Spark's plan change log."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from bellows.compare.session import configured
from harness import jvm_log

# The name of each rule, qualified by its package below `dev.bellows.optimizer`.
RULES = [
    "joins.BroadcastSmallSide",
    "joins.DistinctBeforeShuffle",
    "joins.FilterBeforeAggregate",
    "joins.FilterByKeys",
    "joins.PostponeLookups",
    "joins.ReorderJoins",
    "joins.SmallSideFirst",
    "aggregates.FilterByGroup",
    "aggregates.FilterToCase",
    "aggregates.GroupBeforeExpand",
    "aggregates.GroupBeforeLoop",
    "aggregates.MergeAggregates",
    "aggregates.PivotToCase",
    "skew.SplitSkewedJoins",
    "stages.InlineSmallBroadcasts",
    "stages.InlineSmallShuffles",
]

# Only the Bellows rules are logged. Printing every plan that Spark's own rules change would take
# longer than running a small query.
_SETTINGS = {
    "spark.sql.planChangeLog.level": "error",
    "spark.sql.planChangeLog.rules": ",".join(f"dev.bellows.optimizer.{rule}" for rule in RULES),
    "spark.sql.planChangeLog.batches": "none",
}


@contextmanager
def record_rules(spark: SparkSession) -> Iterator[set[str]]:
    """Yields a set that, after the block, holds the Bellows rules that changed a plan in it."""
    applied: set[str] = set()
    logger = "org.apache.spark.sql.catalyst.rules.PlanChangeLogger"
    with jvm_log.captured(spark, logger) as messages, configured(spark, _SETTINGS):
        yield applied
    applied.update(
        re.findall(r"Applying Rule dev\.bellows\.optimizer\.\w+\.(\w+)", "\n".join(messages))
    )


def rules_applied(spark: SparkSession, run: Callable[[], object]) -> set[str]:
    """Calls `run`, and returns the Bellows rules that changed a plan meanwhile."""
    with record_rules(spark) as applied:
        run()
    return applied

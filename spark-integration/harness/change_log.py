"""Finds which Bellows rules changed a plan, by reading Spark's plan change log."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

from bellows.compare.session import configured

# The name of each rule, qualified by its package below `dev.bellows.optimizer`.
RULES = [
    "joins.BroadcastSmallSide",
    "joins.DistinctBeforeShuffle",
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
    jvm: Any = spark._jvm
    text = getattr(jvm, "java.io.StringWriter")()
    appenders = getattr(jvm, "org.apache.logging.log4j.core.appender.WriterAppender")
    appender = appenders.createAppender(None, None, text, "log", False, True)
    appender.start()
    loggers = getattr(jvm, "org.apache.logging.log4j.LogManager")
    logger = loggers.getLogger("org.apache.spark.sql.catalyst.rules.PlanChangeLogger")
    logger.addAppender(appender)
    logger.setAdditive(False)
    applied: set[str] = set()
    try:
        with configured(spark, _SETTINGS):
            yield applied
    finally:
        logger.removeAppender(appender)
    applied.update(
        re.findall(r"Applying Rule dev\.bellows\.optimizer\.\w+\.(\w+)", text.toString())
    )


def rules_applied(spark: SparkSession, run: Callable[[], object]) -> set[str]:
    """Calls `run`, and returns the Bellows rules that changed a plan meanwhile."""
    with record_rules(spark) as applied:
        run()
    return applied

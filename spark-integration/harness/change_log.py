"""Reads which rules Spark's plan change log names."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

from bellows.compare.session import configured

# Each rule, after its package.
RULES = [
    "joins.BroadcastSmallSide",
    "joins.DistinctBeforeShuffle",
    "joins.FilterByKeys",
    "joins.PostponeLookups",
    "joins.ReorderJoins",
    "joins.SmallSideFirst",
    "rules.FilterByGroup",
    "rules.FilterToCase",
    "rules.GroupBeforeExpand",
    "rules.GroupBeforeLoop",
    "rules.MergeAggregates",
    "rules.PivotToCase",
    "skew.SplitSkewedJoins",
]

# Printing every plan that Spark's own rules change would take longer than a small query.
_SETTINGS = {
    "spark.sql.planChangeLog.level": "error",
    "spark.sql.planChangeLog.rules": ",".join(f"dev.bellows.{rule}" for rule in RULES),
    "spark.sql.planChangeLog.batches": "none",
}


@contextmanager
def recorded(spark: SparkSession) -> Iterator[set[str]]:
    """Gives a set that at the end holds the Bellows rules that were logged as changing a plan."""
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
    applied.update(re.findall(r"Applying Rule dev\.bellows\.\w+\.(\w+)", text.toString()))


def rules_applied(spark: SparkSession, run: Callable[[], object]) -> set[str]:
    """The Bellows rules that are logged as changing a plan during `run`."""
    with recorded(spark) as applied:
        run()
    return applied

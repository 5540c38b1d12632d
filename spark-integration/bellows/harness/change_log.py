"""Reads which rules Spark's plan change log names."""

import re
from collections.abc import Callable
from typing import Any

from pyspark.sql import SparkSession

from bellows.harness.session import configured


def rules_applied(spark: SparkSession, run: Callable[[], object]) -> set[str]:
    """The Bellows rules that are logged as changing a plan during `run`."""
    jvm: Any = spark._jvm
    log4j = jvm.org.apache.logging.log4j
    text = jvm.java.io.StringWriter()
    appender = log4j.core.appender.WriterAppender.createAppender(
        None, None, text, "log", False, True
    )
    appender.start()
    logger = log4j.LogManager.getLogger("org.apache.spark.sql.catalyst.rules.PlanChangeLogger")
    logger.addAppender(appender)
    logger.setAdditive(False)
    try:
        with configured(spark, {"spark.sql.planChangeLog.level": "error"}):
            run()
    finally:
        logger.removeAppender(appender)
    return set(
        re.findall(r"Applying Rule dev\.bellows\.(?:rules|joins|skew)\.(\w+)", text.toString())
    )

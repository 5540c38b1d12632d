"""Captures what the driver logs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession


@contextmanager
def captured(spark: SparkSession, logger_name: str) -> Iterator[list[str]]:
    """Yields a list that, after the block, holds the logger's lines of level INFO and above."""
    jvm: Any = spark._jvm

    def log4j(name: str) -> Any:
        return getattr(jvm, f"org.apache.logging.log4j.{name}")

    text = getattr(jvm, "java.io.StringWriter")()
    appender = log4j("core.appender.WriterAppender").createAppender(
        None, None, text, "log", False, True
    )
    appender.start()
    logger = log4j("LogManager").getLogger(logger_name)
    logger.addAppender(appender)
    logger.setAdditive(False)
    log4j("core.config.Configurator").setLevel(logger_name, "INFO")
    lines: list[str] = []
    try:
        yield lines
    finally:
        logger.removeAppender(appender)
    lines += text.toString().splitlines()

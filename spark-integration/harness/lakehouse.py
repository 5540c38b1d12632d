"""Starts applications with Delta or Iceberg, and checks that their tables are handled natively."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from bellows import report
from bellows.compare.rows import QUERY_ERRORS, collect, condition, describe
from bellows.compare.session import LONG_RUN_JVM_OPTIONS, Mode, combined, configured
from bellows.report import Operator
from harness import applications, connectors, oracle


@contextmanager
def application(
    table_format: str, directory: Path, settings: Mapping[str, str], is_long_run: bool = False
) -> Iterator[applications.Application]:
    """Starts an application in which `CREATE TABLE` makes a table of this format."""
    if table_format == "delta":
        connector = connectors.delta() | {"spark.databricks.delta.snapshotPartitions": "1"}
    else:
        connector = connectors.iceberg(directory / "iceberg")
        connector["spark.sql.catalog.iceberg.default-namespace"] = "db"
        connector["spark.sql.defaultCatalog"] = "iceberg"
    defaults = {
        # A failed task runs once more.
        "spark.master": "local[2,2]",
        "spark.driver.memory": "3g",
        "spark.sql.sources.default": table_format,
        "spark.sql.legacy.createHiveTableByDefault": "false",
        "spark.sql.ansi.enabled": "true",
        "spark.sql.session.timeZone": "UTC",
        # Without these, Spark compiles the same code again for each session.
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.codegen.cache.maxEntries": "4000",
    }
    merged = combined(connector, defaults, settings)
    jvm_options = LONG_RUN_JVM_OPTIONS if is_long_run else ""
    with applications.local(directory, merged, jvm_options, is_long_run) as started:
        yield started


def on_spark(spark: SparkSession, *statements: str) -> None:
    with configured(spark, Mode.SPARK.settings):
        for sql in statements:
            spark.sql(sql)


def rows_on_spark(spark: SparkSession, sql: str) -> list[str]:
    with configured(spark, Mode.SPARK.settings):
        return sorted(map(repr, collect(spark.sql(sql))))


def write_natively(spark: SparkSession, sql: str) -> list[Operator]:
    """Runs a command, asserts that it writes files natively, and returns its operators."""
    with report.recorded(spark) as operators:
        spark.sql(sql)
    assert "BellowsWriteFiles" in [operator.name for operator in operators], operators
    return operators


def read_natively(
    spark: SparkSession, query: str | Callable[[], DataFrame], files_left_to_spark: int = 0
) -> oracle.Reference:
    """Asserts that the query's table scans are native, and that it gives Spark's answer."""
    reference = oracle.Reference(spark, query)
    run = reference.check(Mode.JIT.settings, on_spark=[oracle.ANY_OPERATOR])
    assert run
    assert_scans_are_native(run.operators, files_left_to_spark)
    return reference


def assert_scans_are_native(operators: list[Operator], files_left_to_spark: int = 0) -> None:
    # Delta reads a change feed with an inner query, whose scans are not in this plan.
    scans = [op for op in operators if op.is_table_scan and "DeltaCDFRelation" not in op.name]
    assert all(scan.native for scan in scans), scans
    assert sum(scan.metrics.get("filesReadBySpark", 0) for scan in scans) == files_left_to_spark


def failure(spark: SparkSession, mode: Mode, sql: str) -> tuple[str | None, str]:
    """Returns the condition and the message of the error that a statement must fail with."""
    try:
        with configured(spark, mode.settings):
            collect(spark.sql(sql))
    except QUERY_ERRORS as error:
        return condition(error), describe(error)
    raise AssertionError(f"it succeeded on {mode.value}: {sql}")

"""Starts stock Spark as a user would, and switches a session between Spark and the two tiers."""

import logging
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from harness.locations import JAR

PLUGIN = "dev.bellows.BellowsPlugin"

# All that a user adds to spark-submit. The jar stays off the system class path.
WITH_BELLOWS = ["--jars", str(JAR), "--conf", f"spark.plugins={PLUGIN}"]

# Tests' queries are too short for the optimising compiler to pay for itself.
SHORT_RUNS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"
QUIET = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}


class Mode(Enum):
    """What executes a query, in a session that has the plugin."""

    SPARK = "plain Spark"
    EVALUATOR = "the evaluator"
    JIT = "the JIT"

    @property
    def settings(self) -> dict[str, str]:
        return {
            "spark.bellows.enabled": str(self is not Mode.SPARK).lower(),
            "spark.bellows.jit.enabled": str(self is Mode.JIT).lower(),
        }


def conf_arguments(settings: Mapping[str, str]) -> list[str]:
    """The spark-submit arguments for these settings."""
    return [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


def start(submit_arguments: list[str]) -> SparkSession:
    """Launches this process's JVM through spark-submit with these arguments."""
    os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join([*submit_arguments, "pyspark-shell"])
    # PySpark would log each expected error whole, with its stack trace.
    logging.disable(logging.ERROR)
    return SparkSession.builder.getOrCreate()


def register(spark: SparkSession, tables: Mapping[str, Path]) -> None:
    """Makes a temporary view of each Parquet file or directory."""
    for name, path in tables.items():
        spark.read.parquet(str(path)).createOrReplaceTempView(name)


def remove_executor_files(application_id: str) -> None:
    """Deletes the jars and logs that local-cluster's workers leave inside Spark's installation."""
    shutil.rmtree(Path(pyspark.__file__).parent / "work" / application_id, ignore_errors=True)


@contextmanager
def configured(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Applies session settings, and puts the earlier values back afterwards."""
    before = {key: spark.conf.get(key, None) for key in settings}
    for key, value in settings.items():
        spark.conf.set(key, value)
    try:
        yield
    finally:
        for key, earlier in before.items():
            if earlier is None:
                spark.conf.unset(key)
            else:
                spark.conf.set(key, earlier)

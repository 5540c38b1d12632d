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

from bellows import PLUGIN
from bellows.compare.locations import JAR

# All that a user adds to spark-submit. The jar stays off the system class path.
WITH_BELLOWS = ["--jars", str(JAR), "--conf", f"spark.plugins={PLUGIN}"]

# Tests' queries are too short for the optimising compiler to pay for itself.
SHORT_RUNS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"
LONG_RUNS = "-XX:+UseSerialGC -XX:ReservedCodeCacheSize=512m -Xmn1g"

QUIET = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}

_FORMATS = {f".{kind}": kind for kind in ("parquet", "orc", "csv", "json")}
_FORMATS |= {".jsonl": "json", ".txt": "text", ".log": "text"}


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


def data_files(path: Path) -> list[Path]:
    """A table's files, without those that Spark hides."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in files if file.is_file() and not file.name.startswith(("_", "."))]


def register(spark: SparkSession, tables: Mapping[str, Path]) -> None:
    """Makes a view of each file or directory, in the format that its files' names end in."""
    for name, path in tables.items():
        suffixes = [suffix.lower() for file in data_files(path)[:1] for suffix in file.suffixes]
        kind = next((_FORMATS[each] for each in reversed(suffixes) if each in _FORMATS), "parquet")
        options = {"header": "true", "inferSchema": "true"} if kind == "csv" else {}
        # Spark would let a statement write to a bare relation.
        rows = spark.read.load(str(path), kind, **options).select("*")
        rows.createOrReplaceTempView(f"`{name.replace('`', '``')}`")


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

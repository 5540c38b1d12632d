"""Bellows makes Spark SQL faster. `bellows.builder().getOrCreate()` is a session that has it."""

from pathlib import Path

import pyspark
from pyspark.sql import DataFrame, SparkSession

from bellows import report

PLUGIN = "dev.bellows.BellowsPlugin"

_LINE = ".".join(pyspark.__version__.split(".")[:2])
_PACKAGED = Path(__file__).with_name("jars")


def jar() -> Path:
    """The jar for the installed PySpark: the wheel's, or in a checkout the one that it builds."""
    name = f"bellows-spark{_LINE}_{'2.12' if _LINE == '3.5' else '2.13'}.jar"
    if not _PACKAGED.exists():
        return Path(__file__).resolve().parents[2] / "dist" / name
    if not (_PACKAGED / name).exists():
        held = ", ".join(sorted(path.name for path in _PACKAGED.iterdir()))
        raise RuntimeError(f"PySpark {pyspark.__version__} needs {name}, and this wheel has {held}")
    return _PACKAGED / name


def builder(jars: str = "", plugins: str = "") -> SparkSession.Builder:
    """Spark's builder with the plugin, for a process that has no session yet.

    It sets `spark.jars` and `spark.plugins`, so give any others here, with commas between.
    """
    lists = {"spark.jars": (jars, jar().as_uri()), "spark.plugins": (plugins, PLUGIN)}
    return SparkSession.builder.config(
        map={key: ",".join(filter(None, items)) for key, items in lists.items()}
    )


def explain(frame: DataFrame) -> None:
    """Prints which operators of a query would run natively, and why the others would not.

    The query is not run. For one that has run, see `bellows.report.operators`.
    """
    print(report.jvm_api(frame).explainString(frame._jdf))

"""Compiles the harness's Java classes on first use, and registers its functions with a session."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from bellows.compare.locations import CACHE

_SOURCES = sorted(Path(__file__).parent.glob("*.java"))
_FUNCTIONS = {
    "band": ("Band", "int"),
    "counted": ("Counted", "bigint"),
    "calls": ("Calls", "bigint"),
    "faulty": ("Faulty", "bigint"),
    "hungry": ("Hungry", "bigint"),
    "summed": ("Summed", "bigint"),
}


def compiled() -> Path:
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in _SOURCES))
    jar = CACHE / "udfs" / f"udfs-{digest.hexdigest()[:16]}.jar"
    if not jar.exists():
        jar.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=jar.parent) as scratch:
            spark, classes = Path(pyspark.__file__).parent / "jars" / "*", f"{scratch}/classes"
            subprocess.run(
                ["javac", "-proc:none", "-cp", spark, "-d", classes, *_SOURCES], check=True
            )
            subprocess.run(["jar", "cf", f"{scratch}/jar", "-C", classes, "."], check=True)
            Path(scratch, "jar").replace(jar)
    return jar


def register(spark: SparkSession) -> None:
    spark._jsparkSession.sessionState().resourceLoader().addJar(str(compiled()))
    for name, (java_class, result) in _FUNCTIONS.items():
        spark.udf.registerJavaFunction(name, f"Udfs${java_class}", result)

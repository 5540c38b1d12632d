"""Where the checkout, the built jar and the user's cache are. These mirror build.sh."""

import os
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bellows"

SPARK_VERSION = version("pyspark")
SPARK_LINE = SPARK_VERSION.rpartition(".")[0]
JAR = ROOT / "dist" / f"bellows-spark{SPARK_LINE}_2.13.jar"

"""Locates the checkout, the built jar and the user's cache. These paths mirror build.sh."""

import fcntl
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import pyspark

import bellows

ROOT = Path(__file__).resolve().parents[3]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bellows"

SPARK_VERSION: str = pyspark.__version__
# The major and minor version, such as "4.2". There is one plugin jar for each.
SPARK_MINOR_VERSION = ".".join(SPARK_VERSION.split(".")[:2])
JAR = bellows.jar()
IS_CHECKOUT = JAR.parent == ROOT / "dist"


def create_once(directory: Path, make: Callable[[Path], object]) -> Path:
    """Returns `directory`, first calling `make` to create it if it does not exist.

    `make` creates a temporary path that is then renamed, so `directory` is never left incomplete. A
    file lock stops two processes from creating it at once.
    """
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_name(f"{directory.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            print(f"Making {directory}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=directory.parent, prefix="partial-") as scratch:
                make(partial := Path(scratch) / "data")
                partial.rename(directory)
    return directory

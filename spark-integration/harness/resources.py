"""What the driver's JVM holds, as Linux, Spark and the library count it."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from bellows.compare.process import driver_pid, status_mib


def jvm(spark: SparkSession, name: str) -> Any:
    """A class, by its full name."""
    return getattr(spark._jvm, name)


def process_mib(process: int, peak: bool = False) -> float:
    return status_mib(process, "VmHWM" if peak else "VmRSS")


def resident_mib(spark: SparkSession, peak: bool = False) -> float:
    return process_mib(driver_pid(spark), peak)


def restart_peak(spark: SparkSession) -> float:
    """Makes the peak count from now, and gives the resident MiB."""
    Path(f"/proc/{driver_pid(spark)}/clear_refs").write_text("5")
    return resident_mib(spark)


def lent_mib(spark: SparkSession) -> int:
    """What the heap has lent to the library."""
    return int(jvm(spark, "dev.bellows.memory.ExecutorMemory").lentBytes()) >> 20


def open_files(process: int) -> dict[Path, str]:
    """Each descriptor, and what it is of."""
    files = {}
    for descriptor in Path(f"/proc/{process}/fd").iterdir():
        with suppress(OSError):
            files[descriptor] = str(descriptor.readlink())
    return files


def spill_files(process: int) -> list[Path]:
    """The descriptors of the files with no name in Spark's local directories."""
    files = open_files(process).items()
    return [file for file, name in files if re.search(r"/blockmgr-.* \(deleted\)$", name)]


def library(spark: SparkSession) -> Any:
    return jvm(spark, "dev.bellows.jni.NativeLibrary")


def leftovers(spark: SparkSession) -> dict[str, int]:
    """What there should be none of when no task runs."""
    memory = jvm(spark, "org.apache.spark.SparkEnv").get().memoryManager()
    counts = {
        "native objects": library(spark).liveObjects(),
        "execution memory": memory.executionMemoryUsed(),
        "spill files": len(spill_files(driver_pid(spark))),
    }
    return {name: count for name, count in counts.items() if count}


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    """The limit is against a hang, and measures nothing."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"not so after {seconds:g} s")
        time.sleep(0.02)

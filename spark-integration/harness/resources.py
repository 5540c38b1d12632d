"""Measures the memory, files and native objects that a Spark process holds."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from bellows.compare.process import driver_pid, status_mib


def jvm_class(spark: SparkSession, name: str) -> Any:
    """Returns a JVM class by its fully qualified name."""
    return getattr(spark._jvm, name)


def process_mib(pid: int, peak: bool = False) -> float:
    """Returns a process's current or peak resident memory."""
    return status_mib(pid, "VmHWM" if peak else "VmRSS")


def resident_mib(spark: SparkSession, peak: bool = False) -> float:
    """Returns the current or peak resident memory of the driver's JVM."""
    return process_mib(driver_pid(spark), peak)


def reset_peak(spark: SparkSession) -> float:
    """Resets the driver's peak resident memory to its current value, and returns that in MiB."""
    # 5 is Linux's code for resetting `VmHWM`.
    Path(f"/proc/{driver_pid(spark)}/clear_refs").write_text("5")
    return resident_mib(spark)


def lent_mib(spark: SparkSession) -> int:
    """Returns the size of the heap's current loan to the native library."""
    return int(jvm_class(spark, "dev.bellows.memory.ExecutorMemory").lentBytes()) >> 20


def open_files(pid: int) -> dict[Path, str]:
    """Maps each of a process's file descriptors to the path that it has open."""
    files = {}
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            files[descriptor] = str(descriptor.readlink())
    return files


def spill_files(pid: int) -> list[Path]:
    """Returns the descriptors of spill files, which are unlinked files in Spark's local folders."""
    files = open_files(pid).items()
    return [file for file, name in files if re.search(r"/blockmgr-.* \(deleted\)$", name)]


def native_library(spark: SparkSession) -> Any:
    return jvm_class(spark, "dev.bellows.jni.NativeLibrary")


def leftovers(spark: SparkSession) -> dict[str, int]:
    """Returns the non-zero counts of the resources that must all be freed when no task runs."""
    memory = jvm_class(spark, "org.apache.spark.SparkEnv").get().memoryManager()
    counts = {
        "native objects": native_library(spark).liveObjects(),
        "execution memory": memory.executionMemoryUsed(),
        "spill files": len(spill_files(driver_pid(spark))),
    }
    return {name: count for name, count in counts.items() if count}


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    """Polls until `condition` holds. The timeout only guards against a hang."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"not so after {seconds:g} s")
        time.sleep(0.02)

"""The memory of a process, as Linux counts it."""

import re
from pathlib import Path

from pyspark.sql import SparkSession


def driver_pid(spark: SparkSession) -> int:
    management = getattr(spark._jvm, "java.lang.management.ManagementFactory")
    return int(management.getRuntimeMXBean().getPid())


def status_mib(process: int, field: str) -> float:
    """One of the sizes in `/proc/PID/status`."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024

"""Caches the measurements of engines other than Bellows on disk.

A measurement is reused only if the machine, data, settings and query are all the same.
"""

import hashlib
import os
import pickle
import platform
import re
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

from bellows.compare import session
from bellows.compare.engines import Launch
from bellows.compare.locations import CACHE
from bellows.compare.measurement import Measurement
from bellows.compare.suite import Query

# Increase this when a change to the tool makes earlier measurements unreadable or incomparable.
_FORMAT_VERSION = 5


@cache
def machine() -> dict[str, object]:
    home = os.environ.get("JAVA_HOME")
    command = [f"{home}/bin/java" if home else "java", "--version"]
    java = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": models[0] if models else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "java": f"{java.splitlines()[0]} {os.environ.get('JAVA_TOOL_OPTIONS', '')}".strip(),
    }


def data_files(tables: dict[str, Path]) -> list[Path]:
    return [file for path in tables.values() for file in session.data_files(path)]


class Baselines:
    """The cached measurements of one engine configuration, one file for each query."""

    def __init__(self, launch: Launch) -> None:
        data = [(f, f.stat().st_size, f.stat().st_mtime_ns) for f in data_files(launch.tables)]
        statements = [*launch.set_up, *launch.warm_up]
        setup = (launch.version, launch.submit_arguments or launch.resources, statements, data)
        self.digest = hashlib.sha256(
            repr((_FORMAT_VERSION, platform.node(), machine(), setup)).encode()
        )

    def _path(self, query: Query) -> Path:
        digest = self.digest.copy()
        digest.update(repr(query).encode())
        return CACHE / "baselines" / f"{query.name}-{digest.hexdigest()[:24]}.pickle"

    def load(self, query: Query) -> Measurement | None:
        path = self._path(query)
        return replace(pickle.loads(path.read_bytes()), reused=True) if path.exists() else None

    def store(self, query: Query, measurement: Measurement) -> None:
        path = self._path(query)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(measurement))
        partial.replace(path)

"""A Spark application in a process of its own, for settings that are fixed at its start."""

import multiprocessing
import os
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import SparkSession

from bellows.compare import session

Work = Callable[[SparkSession], Any]


def _start(directory: Path, settings: dict[str, str], environment: dict[str, str]) -> None:
    os.chdir(directory)
    os.environ.update(environment)
    with Path("log").open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    # `--jars` would override a setting that lists more.
    plugin = session.WITH_BELLOWS[2:] if "spark.jars" in settings else session.WITH_BELLOWS
    session.start([*plugin, *session.conf_arguments(settings)])


def _run(pickled: bytes) -> Any:
    try:
        return cloudpickle.loads(pickled)(SparkSession.builder.getOrCreate().newSession())
    except Exception:
        # An exception that refers to the JVM cannot leave this process.
        raise AssertionError(traceback.format_exc()[:8000]) from None


def _stop() -> None:
    spark = SparkSession.builder.getOrCreate()
    name = spark.sparkContext.applicationId
    spark.stop()
    session.remove_executor_files(name)


class Application:
    def __init__(self, process: ProcessPoolExecutor, directory: Path) -> None:
        self._process, self.directory = process, directory

    def run(self, work: Work) -> Any:
        """Calls `work` there, with a new session."""
        return self._process.submit(_run, cloudpickle.dumps(work)).result()  # type: ignore[no-untyped-call]

    @property
    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")


@contextmanager
def submitted(
    directory: Path, settings: Mapping[str, str], environment: Mapping[str, str] | None = None
) -> Iterator[Application]:
    """An application with the plugin, and with no other setting than these."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(_start, directory, dict(settings), dict(environment or {})).result()
        try:
            yield Application(process, directory)
        finally:
            process.submit(_stop).result()


def local(
    directory: Path,
    settings: Mapping[str, str],
    jvm: str = "",
    is_long: bool = False,
    environment: Mapping[str, str] | None = None,
) -> AbstractContextManager[Application]:
    """`jvm` is more options for the driver. Spark's local directory is `local` in `directory`."""
    defaults = {
        "spark.master": "local[2]",
        "spark.driver.memory": "1g",
        "spark.driver.extraJavaOptions": jvm if is_long else f"{session.SHORT_RUNS} {jvm}",
        "spark.executor.extraJavaOptions": session.SHORT_RUNS,
        "spark.local.dir": str(directory / "local"),
        "spark.sql.shuffle.partitions": "4",
    }
    return submitted(directory, session.QUIET | defaults | dict(settings), environment)

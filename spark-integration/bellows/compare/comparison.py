"""Runs a list of queries on plain Spark and then on each other engine, checking every answer."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bellows.compare.answers import Tie, difference
from bellows.compare.baselines import Baselines, data_files
from bellows.compare.duckdb_engine import as_spark_rows
from bellows.compare.engines import DUCKDB, OURS, SPARK, Launch, title
from bellows.compare.measurement import Measurement
from bellows.compare.suite import Query
from bellows.compare.worker import Worker, WorkerError


class _TiesUnknownError(Exception):
    """The check must wait until plain Spark can run again without disturbing a timing."""


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _warm_page_cache(launch: Launch, query: Query) -> None:
    """No engine should pay for the disk. A virtual machine can drop pages that sit idle."""
    text = " ".join([*query.steps, query.sql]).lower()
    named = {name: path for name, path in launch.tables.items() if name.lower() in text}
    for path in data_files(named):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


@dataclass
class Comparison:
    queries: list[Query]
    launches: dict[str, Launch]
    output: Path
    timeout: float
    reuse: bool

    def __post_init__(self) -> None:
        self.baselines = {
            engine: Baselines(launch)
            for engine, launch in self.launches.items()
            if engine not in OURS
        }
        self.results: dict[str, dict[str, Measurement]] = {name: {} for name in self.launches}

    def run(self) -> dict[str, dict[str, Measurement]]:
        """Each engine's measurement of each query."""
        self._measure_each(SPARK, lambda _: "")
        unsettled = [
            (engine, query)
            for engine in self.launches
            if engine != SPARK
            for query in self._run_other(engine)
        ]
        with self._worker(SPARK) as worker:
            for engine, query in unsettled:
                self._settle(engine, query, worker)
        return self.results

    @contextmanager
    def _worker(self, engine: str) -> Iterator[Worker]:
        worker = Worker(self.launches[engine], self.output / f"{engine}.log", self.timeout)
        try:
            yield worker
            worker.stop()
        finally:
            worker.kill()

    def _measure_each(self, engine: str, note: Callable[[Query], str]) -> None:
        results, kept = self.results[engine], self.baselines.get(engine)
        for query in self.queries:
            if self.reuse and kept and (earlier := kept.load(query)):
                results[query.name] = earlier
                note(query)
        if results:
            _say(f"{title(engine)}: reusing its earlier run of {len(results)} of the queries")
        queries = [query for query in self.queries if query.name not in results]
        if not queries:
            return

        _say(f"{title(engine)}: starting and warming up")
        width = max(len(query.name) for query in queries)
        with self._worker(engine) as worker:
            for number, query in enumerate(queries, 1):
                # An engine that cannot start ends the run, where a failing query does not.
                worker.start()
                _warm_page_cache(self.launches[engine], query)
                try:
                    result = worker.call("measure", query)
                except WorkerError as error:
                    result = Measurement(error=str(error))
                results[query.name] = result
                if result.error:
                    outcome = f"FAILED: {result.error.splitlines()[0][:200]}"
                else:
                    if kept and not query.is_users:
                        kept.store(query, result)
                    outcome = f"{result.median:8.2f} s  {note(query)}"
                _say(f"  [{number:3}/{len(queries)}] {query.name:{width}} {outcome}".rstrip())

    def _run_other(self, engine: str) -> list[Query]:
        """Returns the queries whose check needs Spark's ties."""
        unsettled = []

        def check(query: Query) -> str:
            try:
                return self._check(engine, query)
            except _TiesUnknownError:
                unsettled.append(query)
                return "to be checked against Spark's ties"

        self._measure_each(engine, check)
        return unsettled

    def _check(self, engine: str, query: Query) -> str:
        spark, result = self.results[SPARK][query.name], self.results[engine][query.name]
        if spark.median is None or result.median is None:
            result.difference = "not checked, because Spark failed"
            return result.difference

        def ties() -> list[Tie]:
            if spark.ties is None:
                raise _TiesUnknownError
            return spark.ties

        rows = result.answer.rows
        if engine == DUCKDB:
            rows = as_spark_rows(rows, spark.types)
        result.difference = difference(spark.answer, rows, ties)
        verdict = "DIFFERENT ANSWER" if result.difference else "same answer"
        return f"{spark.median / result.median:6.2f}x  {verdict}"

    def _settle(self, engine: str, query: Query, worker: Worker) -> None:
        spark = self.results[SPARK][query.name]
        if spark.ties is None and query.is_users:
            self.results[engine][query.name].difference = "other rows, and too many ties to check"
            return
        if spark.ties is None:
            _say(f"{title(SPARK)}: finding which rows of {query.name} tie")
            try:
                spark.ties = worker.call("ties", query, spark.answer)
            except WorkerError as error:
                self.results[engine][query.name].difference = f"Spark's ties are unknown: {error}"
                return
            self.baselines[SPARK].store(query, spark)
        _say(f"  {title(engine)}, {query.name}: {self._check(engine, query)}")

"""Benchmarks of jobs that are large in one dimension, each at a tenth and then at full size."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bellows.compare.engines import TIGHT
from bellows.compare.locations import CACHE, create_once
from bellows.compare.suite import Query, Suite

_ROWS = (1_000_000, 10_000_000)
_COLUMNS = (200, 2000)
_FILES = (2000, 20_000)
_PARTITIONS = (500, 5000)

SETTINGS = {"spark.sql.adaptive.coalescePartitions.enabled": "false"}


def _write_wide_file(directory: Path, columns: int) -> None:
    random = np.random.default_rng(1)
    table = pa.table({f"c{n}": random.integers(0, 1000, 40_000) for n in range(columns)})
    pq.write_table(table, directory / "part.parquet", row_group_size=10_000)


def _write_small_files(directory: Path, files: int) -> None:
    for n in range(files):
        table = pa.table({"id": range(50 * n, 50 * n + 50), "s": [f"v{i % 9}" for i in range(50)]})
        pq.write_table(table, directory / f"part-{n}.parquet")


def _cached(name: str, write: Callable[[Path, int], None], size: int) -> Path:
    def make(directory: Path) -> None:
        directory.mkdir()
        write(directory, size)

    return create_once(CACHE / "data" / "limits" / name, make)


def tables() -> dict[str, Path]:
    """Returns each table's directory, writing the data on first use."""
    wide = {f"wide_{n}_columns": (_write_wide_file, n) for n in _COLUMNS}
    small = {f"small_{n}_files": (_write_small_files, n) for n in _FILES}
    return {name: _cached(name, *recipe) for name, recipe in (wide | small).items()}


def _text_rows(rows: int, tasks: int) -> str:
    return f"(SELECT id, xxhash64(id) AS k, md5(string(id)) AS s FROM range(0, {rows}, 1, {tasks}))"


def _join_aggregate_and_window(rows: int) -> str:
    """Returns a query whose stages have 16 tasks, to compete for memory under `local[16]`."""
    return f"""SELECT a.s, m, row_number() OVER (PARTITION BY a.id % 999 ORDER BY a.k)
               FROM {_text_rows(rows, 16)} a
               JOIN (SELECT s, max(id) AS m FROM {_text_rows(rows, 16)} GROUP BY s) b USING (s)"""


def _wide_window(columns: int) -> str:
    values = ", ".join(f"c{n} + 1 AS d{n}" for n in range(columns))
    return f"""SELECT *, rank() OVER (PARTITION BY d1 ORDER BY d2)
               FROM (SELECT {values} FROM wide_{columns}_columns WHERE c0 > 5)"""


def _wide_aggregate(columns: int) -> str:
    sums = ", ".join(f"sum(c{n})" for n in range(columns))
    return f"SELECT c0 % 5, {sums} FROM wide_{columns}_columns GROUP BY 1"


def queries(repeats: int) -> list[Query]:
    def query(name: str, rows: str, partitions: int = 16) -> Query:
        return Query(
            name,
            f"SELECT count(*), sum(hash(*)) FROM ({rows})",
            warm_ups=1,
            repeats=repeats,
            steps=(f"SET spark.sql.shuffle.partitions = {partitions}",),
        )

    group_by_string = "SELECT s, max(id) FROM {} GROUP BY s".format
    return [
        *(query(f"rows_{n}", _join_aggregate_and_window(n)) for n in _ROWS),
        *(query(f"window_columns_{n}", _wide_window(n)) for n in _COLUMNS),
        *(query(f"aggregate_columns_{n}", _wide_aggregate(n)) for n in _COLUMNS),
        *(query(f"files_{n}", group_by_string(f"small_{n}_files")) for n in _FILES),
        *(
            query(f"partitions_{n}", group_by_string(_text_rows(1000 * n, 20)), n)
            for n in _PARTITIONS
        ),
    ]


SUITE = Suite(
    name="limits",
    summary="jobs of unusual size",
    title="Many rows, columns, files and shuffle partitions",
    queries=queries,
    engines=(TIGHT,),
    tables=lambda scale: tables(),
    settings=SETTINGS,
)

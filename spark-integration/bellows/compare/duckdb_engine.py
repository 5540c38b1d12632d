"""Runs queries on DuckDB over the same files, and converts its values to Spark's types."""

import re
import time
from datetime import date, datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from bellows.compare.answers import Answer
from bellows.compare.engines import Launch
from bellows.compare.measurement import Measurement
from bellows.compare.rows import Row
from bellows.compare.suite import Query


class DuckDbEngine:
    def __init__(self, launch: Launch) -> None:
        import duckdb  # An optional dependency.

        self.errors = duckdb.Error
        self.database = duckdb.connect(
            config={
                "threads": launch.resources.cores,
                "memory_limit": f"{launch.resources.memory_mib}MiB",
                "default_null_order": "nulls_first_on_asc_last_on_desc",
                # This cache keeps file contents between queries, which no other engine does.
                "enable_external_file_cache": False,
            }
        )
        for name, path in launch.tables.items():
            files = path / "*" / "*.parquet" if path.is_dir() else path
            self.database.read_parquet(str(files), hive_partitioning=path.is_dir()).to_view(name)

    def measure(self, query: Query) -> Measurement:
        result = Measurement()
        for _ in range(query.repeats):
            start = time.perf_counter()
            try:
                rows = self.database.execute(query.sql.replace("`", '"')).fetchall()
            except self.errors as error:
                return Measurement(error=str(error))
            result.seconds.append(time.perf_counter() - start)
        result.answer = Answer(rows)
        return result

    def close(self) -> None:
        self.database.close()


def _as_type(value: Any, spark_type: str) -> Any:
    if value is None:
        return None
    if decimal := re.fullmatch(r"decimal\(\d+,(\d+)\)", spark_type):
        unit = Decimal(1).scaleb(-int(decimal[1]))
        return Decimal(str(value)).quantize(unit, ROUND_HALF_UP, Context(prec=80))
    if isinstance(value, date) and not isinstance(value, datetime):
        return (value - date(1970, 1, 1)).days
    return float(value) if spark_type == "double" else value


def as_spark_rows(rows: list[Row], types: list[str]) -> list[Row]:
    """Converts DuckDB's rows to the column types of Spark's result.

    DuckDB divides and averages decimals as doubles, which are rounded here to Spark's scale.
    """
    return [tuple(map(_as_type, row, types)) for row in rows]

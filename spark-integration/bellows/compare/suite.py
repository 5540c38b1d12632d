"""Describes a set of queries to compare, and what they need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyspark.sql import SparkSession

from bellows.compare.engines import BELLOWS

RANGE_WARM_UP = ("SELECT id % 7, count(*) FROM range(1000000) GROUP BY 1",)


@dataclass(frozen=True)
class Query:
    name: str
    sql: str
    # Runs that are not timed, and then runs that are.
    warm_ups: int = 0
    repeats: int = 1
    reads_tables: bool = True
    # For a result too large to collect: its rows are made and counted, and this many are checked.
    sample: int | None = None
    # Statements that come before `sql`, and are timed with it.
    steps: tuple[str, ...] = ()
    # Whether `sql` is not timed, and only has plain Spark read what the steps wrote.
    only_checks: bool = False
    # Whether it may depend on what the queries before it did in their session.
    is_users: bool = False


@dataclass(frozen=True)
class Suite:
    """One subcommand of the tool."""

    name: str
    # For --help.
    summary: str
    # For the results. It may have a placeholder for the TPC-DS scale.
    title: str
    # Takes the number of timed runs.
    queries: Callable[[int], list[Query]]
    # The defaults of --engines and --repeats.
    engines: Sequence[str] = (BELLOWS,)
    repeats: int = 3
    # The default of --scale, if the queries read the TPC-DS tables.
    tpcds_scale: int | None = None
    # Makes any other tables that the queries read.
    tables: Callable[[], dict[str, Path]] = dict
    settings: Mapping[str, str] = field(default_factory=dict)
    # Statements that each engine runs before it is timed.
    warm_up: Sequence[str] = RANGE_WARM_UP
    # Registers the queries' functions with a session.
    udfs: Callable[[SparkSession], None] | None = None
    # Whether to report how evenly the shuffled data was spread over tasks.
    measures_balance: bool = False

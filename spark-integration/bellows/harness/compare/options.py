"""The command line of `./build.sh compare`."""

import argparse
import math
import os
import re
from argparse import ArgumentTypeError
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bellows.harness.compare import etl, families, limits, scripts, workloads
from bellows.harness.compare.engines import (
    BELLOWS,
    COMET,
    DUCKDB,
    ENGINES,
    EVALUATOR,
    OFF_HEAP_MIB,
    SPARK,
    STARVED,
    TIGHT,
    UNSPLIT,
    Resources,
)
from bellows.harness.compare.workloads import Query
from bellows.harness.locations import CACHE, IS_CHECKOUT

# Spark refuses a heap under 450 MiB, and a native engine's heap is half of its process's share.
_LEAST_MIB = 1024

_QUERIES = {
    "tpcds": workloads.tpcds_queries,
    "micro": workloads.micro_queries,
    "skew": workloads.skew_queries,
    "functions": workloads.function_queries,
    "spill": workloads.spill_queries,
    "limits": limits.queries,
    "etl": etl.queries,
}
_SETTINGS = {
    "skew": workloads.SKEW_SETTINGS,
    "functions": families.SETTINGS,
    "spill": workloads.SPILL_SETTINGS,
    "limits": limits.SETTINGS,
    "etl": etl.SETTINGS,
}
_TABLE_LOGS = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}

_TITLES = {
    "tpcds": "TPC-DS at scale {:g}",
    "micro": "Micro benchmarks at scale {:g}",
    "skew": "Joins of 12 million rows, of which 60% have one key",
    "functions": "Families of functions, on 4 million rows",
    "spill": "One task on 2 and on 20 times 64 MiB",
    "limits": "Many rows, columns, files and shuffle partitions",
    "etl": "ETL jobs",
    "sql": "Your own SQL",
}


@dataclass(frozen=True)
class Options:
    suite: str
    title: str
    queries: list[Query]
    tables: dict[str, Path]
    scale: float
    partitioned: bool
    engines: list[str]
    resources: Resources
    settings: dict[str, str]
    timeout: float
    reuse: bool
    output: Path


def _positive(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"{text!r} is not a positive number")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _mebibytes(text: str) -> int:
    size = re.fullmatch(r"(\d+)([mg])", text.lower())
    if size is None:
        raise ArgumentTypeError(f"{text!r} is not a size such as 16g or 4096m")
    return int(size[1]) * (1024 if size[2] == "g" else 1)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key.startswith("spark.") or not equals:
        raise ArgumentTypeError(f"{text!r} is not of the form spark.some.key=value")
    if re.fullmatch(r"spark\.(master|(driver|executor)\.memory|memory\.offHeap\..*)", key):
        raise ArgumentTypeError(f"{key} follows from --master and --memory, for equal resources")
    return key, value


def _table(text: str) -> tuple[str, Path]:
    name, equals, place = text.partition("=")
    if not name or not equals or not place:
        raise ArgumentTypeError(f"{text!r} is not of the form NAME=PATH")
    if not (path := Path(place).expanduser().resolve()).exists():
        raise ArgumentTypeError(f"table {name} is not at {path}")
    if found := _table_format(path):
        raise ArgumentTypeError(
            f"{path} holds files of a table in the {found} format. Its log says which of them are "
            "current, so reading them all as Parquet would give wrong rows. Load the format with "
            "--conf and name the table in the SQL"
        )
    return name, path


def _table_format(path: Path) -> str | None:
    """The format of a table that `path` is, lies inside or contains."""
    for name, log in _TABLE_LOGS.items():
        if any(path.rglob(log)) or any(any(folder.glob(log)) for folder in path.parents):
            return name
    return None


def _resources(master: str, memory_mib: int) -> Resources:
    number = r"\s*([1-9]\d*)\s*"
    if local := re.fullmatch(rf"local\[{number}\]", master):
        resources = Resources(int(local[1]), memory_mib)
    elif cluster := re.fullmatch(rf"local-cluster\[{number},{number},{number}\]", master):
        executors, cores, executor_mib = map(int, cluster.groups())
        resources = Resources(executors * cores, memory_mib, executors, executor_mib)
    else:
        forms = "local[CORES] or local-cluster[EXECUTORS,CORES,MIB]"
        raise ArgumentTypeError(f"--master {master!r} is not {forms}")
    if min(resources.driver_mib, resources.executor_mib or _LEAST_MIB) < _LEAST_MIB:
        raise ArgumentTypeError(
            f"--memory {memory_mib}m and --master {master} must leave {_LEAST_MIB} MiB for each JVM"
        )
    return resources


def _chosen(words: list[str], known: list[str], kind: str) -> list[str]:
    """Names given with spaces or commas, once each. A query's leading q may be left out."""
    names = [name for word in words for name in word.split(",") if name]
    names = [f"q{name}" if f"q{name}" in known else name for name in names]
    if not names or not set(names) <= set(known):
        unknown = next((name for name in names if name not in known), "")
        raise ArgumentTypeError(f"no {kind} {unknown!r}; choose from {', '.join(known)}")
    return list(dict.fromkeys(names))


def _add_suite(
    suite: argparse.ArgumentParser, scale: int | None, repeats: int, engines: list[str]
) -> None:
    """`scale` is that of the TPC-DS data, if the suite reads it."""
    add = suite.add_argument
    suite.set_defaults(scale=scale or 1, partitioned=False, table=[])
    if scale:
        add("--scale", type=_positive, help=f"TPC-DS scale factor (default {scale})")
        add("--partitioned", action="store_true", help="partition the fact tables by date")
    add("--queries", nargs="+", metavar="NAME", help="run only these")
    add(
        "--engines",
        nargs="+",
        default=engines,
        metavar="NAME",
        help=f"of {', '.join(ENGINES)} (default {' '.join(engines)}); spark always runs",
    )
    add(
        "--master",
        default=f"local[{len(os.sched_getaffinity(0))}]",
        help="local[CORES] or local-cluster[EXECUTORS,CORES,MIB] (default %(default)s)",
    )
    add("--memory", type=_mebibytes, default="16g", help="each engine's total (default 16g)")
    add(
        "--conf",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting for every engine that runs on Spark",
    )
    add("--repeats", type=_count, default=repeats, help=f"timed runs a query (default {repeats})")
    add("--timeout", type=_positive, default=1800, help="seconds allowed a query (default 1800)")
    add("--no-reuse", action="store_true", help="run the other engines even if they ran before")
    add("--output", type=Path, metavar="DIR", help=f"for the results (default under {CACHE})")


def _options(given: argparse.Namespace) -> Options:
    if given.suite == "sql":
        queries = scripts.queries(given.files, given.repeats)
    else:
        queries = _QUERIES[given.suite](given.repeats)
    if given.queries:
        by_name = {query.name: query for query in queries}
        queries = [by_name[name] for name in _chosen(given.queries, list(by_name), "query")]
    engines = _chosen([SPARK, *given.engines], ENGINES, "engine")
    if given.suite != "tpcds" and DUCKDB in engines:
        raise ArgumentTypeError(f"the {given.suite} queries are Spark SQL: use {DUCKDB} with tpcds")
    if COMET in engines and not IS_CHECKOUT:
        raise ArgumentTypeError(f"{COMET} needs a checkout, which fetches it and its Spark")
    resources = _resources(given.master, given.memory)
    if resources.executors and (small := [name for name in engines if name in OFF_HEAP_MIB]):
        raise ArgumentTypeError(f"{small[0]} measures one process: use it with local[CORES]")
    title = _TITLES[given.suite].format(given.scale)
    stamp = f"{given.suite}-{given.scale:g}-{datetime.now():%Y%m%d-%H%M%S}"
    return Options(
        suite=given.suite,
        title=title + (", partitioned by date" if given.partitioned else ""),
        queries=queries,
        tables=dict(given.table),
        scale=given.scale,
        partitioned=given.partitioned,
        engines=engines,
        resources=resources,
        settings=_SETTINGS.get(given.suite, {}) | dict(given.conf),
        timeout=given.timeout,
        reuse=not given.no_reuse and given.suite != "sql",
        output=(given.output or CACHE / "results" / stamp).resolve(),
    )


def parse(arguments: list[str]) -> Options:
    parser = argparse.ArgumentParser(
        prog="./build.sh compare" if IS_CHECKOUT else "bellows-compare",
        description="Times queries on plain Spark and other engines, and checks every answer.",
    )
    suites = parser.add_subparsers(dest="suite", required=True)
    _add_suite(suites.add_parser("tpcds", help="the 103 TPC-DS queries"), 1, 1, [BELLOWS])
    _add_suite(suites.add_parser("micro", help="single loops"), 10, 5, [EVALUATOR, BELLOWS])
    _add_suite(
        suites.add_parser("skew", help="joins on a hot key"), None, 3, [COMET, UNSPLIT, BELLOWS]
    )
    _add_suite(suites.add_parser("functions", help="families of functions"), None, 3, [BELLOWS])
    _add_suite(suites.add_parser("spill", help="more input than memory"), None, 3, [STARVED])
    _add_suite(suites.add_parser("limits", help="jobs of unusual size"), None, 3, [TIGHT])
    _add_suite(
        suites.add_parser("etl", help="whole jobs, most ending in a write"), None, 3, [BELLOWS]
    )
    own = suites.add_parser("sql", help="your own files, which may write only to new tables")
    _add_suite(own, None, 1, [BELLOWS])
    own.add_argument("files", nargs="+", type=Path, metavar="FILE")
    own.add_argument(
        "--table",
        type=_table,
        action="append",
        metavar="NAME=PATH",
        help="a view of a file or directory of Parquet, ORC, CSV, JSON or text",
    )
    given = parser.parse_args(arguments)
    try:
        return _options(given)
    except ArgumentTypeError as error:
        parser.error(str(error))

"""Walks an executed physical plan from Python, whichever engine's nodes it has."""

import re
from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame


def to_list(sequence: Any) -> list[Any]:
    """Converts a Scala `Seq` to a list."""
    return [sequence.apply(index) for index in range(sequence.size())]


def children(node: Any) -> list[Any]:
    """Returns a node's children, or the inner plan of an AQE wrapper, which has no children."""
    name = node.nodeName()
    if name == "AdaptiveSparkPlan":
        return [node.executedPlan()]
    if name.endswith("QueryStage"):
        return [node.plan()]
    return to_list(node.children())


def _walk(node: Any) -> Iterator[Any]:
    yield node
    reused = [node.child()] if node.nodeName() in ("ReusedExchange", "ReusedSubquery") else []
    for child in reused or children(node) + to_list(node.subqueries()):
        yield from _walk(child)


def is_command(frame: DataFrame) -> bool:
    return bool(frame._jdf.queryExecution().executedPlan().nodeName() == "CommandResult")


def final_plan_text(frame: DataFrame) -> str:
    """Returns the text of the plan that ran, without AQE's initial plan."""
    plan: str = frame._jdf.queryExecution().executedPlan().toString()
    return plan.partition("\n+- == Initial Plan ==")[0]


def files_read(frame: DataFrame) -> int:
    """Counts the files that the query's scans were given, after static and dynamic pruning."""
    # Keyed by metric id, so that a scan under a reused exchange or subquery counts once.
    counts = {}
    for node in _walk(frame._jdf.queryExecution().executedPlan()):
        if (metric := node.metrics().get("numFiles")).isDefined():
            counts[metric.get().id()] = metric.get().value()
    return sum(counts.values())


# The optimiser rules in which Delta and Iceberg choose a scan's files.
_FILE_SELECTION_RULES = [
    "org.apache.spark.sql.delta.stats.PrepareDeltaScan",
    "org.apache.spark.sql.execution.datasources.v2.V2ScanPartitioningAndOrdering",
]


def table_planning_seconds(frame: DataFrame) -> float:
    """Returns the time that a table format took to choose the files to scan."""
    rules = frame._jdf.queryExecution().tracker().rules()
    summaries = [rules.get(name) for name in _FILE_SELECTION_RULES]
    return float(sum(found.get().totalTimeNs() for found in summaries if found.isDefined())) / 1e9


# One line of a plan's tree: its indentation, node name and details. `*(1)` is a codegen stage id.
_NODE = re.compile(r"([ :+-]*)(?:\*\(\d+\) )?(\w+)(.*)")
_DETAIL = re.compile(
    r"\w+(?=\.parquet\])|\w+[pP]artitioning(?=\()|SinglePartition|Build(?:Left|Right)"
    r"|\b(?:Inner|Cross|(?:Left|Right|Full)(?:Outer|Semi|Anti)|ExistenceJoin)\b"
)


def outline(frame: DataFrame) -> str:
    """Returns the plan's tree with its tables, partitionings and join types, but no expressions."""
    tree = frame._jdf.queryExecution().executedPlan().toString()
    nodes = (_NODE.match(line) for line in tree.splitlines())
    # Spark indents each level of the tree by three characters, and the outline by one.
    return "".join(
        " ".join([" " * (len(indent) // 3) + name, *dict.fromkeys(_DETAIL.findall(details))]) + "\n"
        for indent, name, details in (node.groups() for node in nodes if node)
    )

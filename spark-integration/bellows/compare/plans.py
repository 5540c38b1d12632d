"""Walks an executed physical plan from Python, whichever engine's nodes it has."""

import re
from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame


def items(sequence: Any) -> list[Any]:
    """A Scala `Seq` as a list."""
    return [sequence.apply(index) for index in range(sequence.size())]


def inputs(node: Any) -> list[Any]:
    """A node's children, or the plan that adaptive execution hides inside it."""
    name = node.nodeName()
    if name == "AdaptiveSparkPlan":
        return [node.executedPlan()]
    if name.endswith("QueryStage"):
        return [node.plan()]
    return items(node.children())


def _nodes(node: Any) -> Iterator[Any]:
    yield node
    reused = [node.child()] if node.nodeName() in ("ReusedExchange", "ReusedSubquery") else []
    for child in reused or inputs(node) + items(node.subqueries()):
        yield from _nodes(child)


def is_command(frame: DataFrame) -> bool:
    return bool(frame._jdf.queryExecution().executedPlan().nodeName() == "CommandResult")


def final(frame: DataFrame) -> str:
    """The text of the plan that ran."""
    plan: str = frame._jdf.queryExecution().executedPlan().toString()
    return plan.partition("\n+- == Initial Plan ==")[0]


def files_read(frame: DataFrame) -> int:
    """How many files the query's scans were given, after static and dynamic pruning."""
    counts = {}
    for node in _nodes(frame._jdf.queryExecution().executedPlan()):
        if (metric := node.metrics().get("numFiles")).isDefined():
            counts[metric.get().id()] = metric.get().value()
    return sum(counts.values())


_NODE = re.compile(r"([ :+-]*)(?:\*\(\d+\) )?(\w+)(.*)")
_DETAIL = re.compile(
    r"\w+(?=\.parquet\])|\w+[pP]artitioning(?=\()|SinglePartition|Build(?:Left|Right)"
    r"|\b(?:Inner|Cross|(?:Left|Right|Full)(?:Outer|Semi|Anti)|ExistenceJoin)\b"
)


def outline(frame: DataFrame) -> str:
    """The plan's nodes with their tables, partitionings and kinds of join, and no expressions."""
    tree = frame._jdf.queryExecution().executedPlan().toString()
    nodes = (_NODE.match(line) for line in tree.splitlines())
    return "".join(
        " ".join([" " * (len(node[1]) // 3) + node[2], *dict.fromkeys(_DETAIL.findall(node[3]))])
        + "\n"
        for node in nodes
        if node
    )

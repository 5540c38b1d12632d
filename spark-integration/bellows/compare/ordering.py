"""Reads from a query's logical plan what order its answer has, and asks Spark which rows tie."""

import re
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from bellows.compare.answers import Answer, Tie, same
from bellows.compare.locations import SPARK_LINE
from bellows.compare.plans import items
from bellows.compare.rows import Row, collect

_INEXACT_AGGREGATE = re.compile(
    r"\b(?:try_)?(?:sum|avg|mean|std|stddev\w*|variance|var_\w+|covar_\w+|corr|regr_\w+"
    r"|skewness|kurtosis)\s*\(",
    re.IGNORECASE,
)

# The nodes that may stand between a query's sort and its result.
_ABOVE_SORT = {"WithCTE", "Project", "GlobalLimit", "LocalLimit", "Offset"}

_MOST_TIED_ROWS = 2_000_000


@dataclass(frozen=True)
class _Top:
    """The top of an analysed plan: the nodes that keep order, outermost first, over `rest`."""

    nodes: list[Any]
    rest: Any

    @staticmethod
    def of(frame: DataFrame) -> "_Top":
        nodes, plan = [], frame._jdf.queryExecution().analyzed()
        while (name := plan.nodeName()) in _ABOVE_SORT:
            nodes.append(plan)
            plan = plan.plan() if name == "WithCTE" else plan.child()
        return _Top(nodes, plan)

    @property
    def ordered(self) -> bool:
        return bool(self.rest.nodeName() == "Sort" and getattr(self.rest, "global")())

    def named(self, *names: str) -> list[Any]:
        return [node for node in self.nodes if node.nodeName() in names]


def answer(frame: DataFrame, rows: list[Row]) -> Answer:
    """The rows that plain Spark gave for `frame`, with the freedom that its query leaves."""
    top = _Top.of(frame)
    extras = [False] * (1 if SPARK_LINE < "4.1" else 2)
    plan = frame._jdf.queryExecution().analyzed().treeString(False, False, 1_000_000, *extras)
    return Answer(
        rows,
        ordered=top.ordered,
        limited=bool(top.named("GlobalLimit", "Offset")),
        inexact=_INEXACT_AGGREGATE.search(plan) is not None,
    )


def _with_sort_keys(frame: DataFrame, top: _Top) -> DataFrame:
    """The query with no outer limit or offset, and its sort keys as further columns."""
    jvm: Any = frame.sparkSession._jvm
    catalyst = jvm.org.apache.spark.sql.catalyst
    sequence = jvm.PythonUtils.toSeq
    nothing, empty = jvm.scala.Option.empty(), sequence([])

    def project(columns: Any, more: list[Any], child: Any) -> Any:
        return catalyst.plans.logical.Project(sequence(items(columns) + more), child)

    def alias(key: Any) -> Any:
        identity = catalyst.expressions.NamedExpression.newExprId()
        return catalyst.expressions.Alias(key, "sort_key", identity, empty, nothing, empty)

    keys = [alias(order.child()) for order in items(top.rest.order())] if top.ordered else []
    plan = project(top.rest.output(), keys, top.rest)
    for node in reversed(top.named("Project", "WithCTE")):
        if node.nodeName() == "Project":
            plan = project(node.projectList(), [key.toAttribute() for key in keys], plan)
        else:
            plan = node.withNewPlan(plan)
    session = frame.sparkSession
    sql = jvm.org.apache.spark.sql
    dataset = (sql if SPARK_LINE == "3.5" else sql.classic).Dataset.ofRows(
        session._jsparkSession, plan
    )
    return DataFrame(dataset, session)


def ties(frame: DataFrame, expected: Answer) -> list[Tie]:
    """For each run of the answer's rows with one sort key, every row that could stand there.

    A limit with no sort is one run, which any of the query's rows may fill. Call it with the
    plugin off.
    """
    top = _Top.of(frame)
    first = sum(int(node.offsetExpr().eval(None)) for node in top.named("Offset"))
    end = first + len(expected.rows)
    width = len(frame.columns)
    keyed = _with_sort_keys(frame, top)

    def tied(left: Row, right: Row) -> bool:
        return left[width:] == right[width:] or same(left[width:], right[width:], expected.inexact)

    # Reads past the limit until the last key's run has ended.
    wanted = end + 1000
    while len(rows := collect(keyed.limit(wanted))) == wanted and tied(rows[end - 1], rows[-1]):
        if wanted > _MOST_TIED_ROWS:
            raise ValueError(f"over {_MOST_TIED_ROWS} rows tie at the limit: too many to check")
        wanted *= 10

    starts = [i for i in range(len(rows)) if i == 0 or not tied(rows[i - 1], rows[i])]
    return [
        Tie([row[:width] for row in rows[start:stop]], min(stop, end) - max(start, first))
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False)
        if start < end and stop > first
    ]

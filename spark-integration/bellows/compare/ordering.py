"""Works out from a query's logical plan how its result is ordered, and finds which rows tie."""

import re
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from bellows.compare.answers import Answer, TieGroup, same
from bellows.compare.locations import SPARK_MINOR_VERSION
from bellows.compare.plans import to_list
from bellows.compare.rows import Row, collect

# Aggregates whose floating-point result can depend on the order of their input.
_INEXACT_AGGREGATE = re.compile(
    r"\b(?:try_)?(?:sum|avg|mean|std|stddev\w*|variance|var_\w+|covar_\w+|corr|regr_\w+"
    r"|skewness|kurtosis)\s*\(",
    re.IGNORECASE,
)

# The nodes that may stand between a query's sort and its result.
_ABOVE_SORT = {"WithCTE", "Project", "GlobalLimit", "LocalLimit", "Offset"}

_MAX_TIED_ROWS = 2_000_000


@dataclass(frozen=True)
class _PlanTop:
    """An analysed plan, split into the order-preserving nodes at its top and the plan below."""

    # Outermost first.
    nodes: list[Any]
    below: Any

    @staticmethod
    def from_frame(frame: DataFrame) -> "_PlanTop":
        nodes, plan = [], frame._jdf.queryExecution().analyzed()
        while (name := plan.nodeName()) in _ABOVE_SORT:
            nodes.append(plan)
            plan = plan.plan() if name == "WithCTE" else plan.child()
        return _PlanTop(nodes, plan)

    @property
    def ordered(self) -> bool:
        return bool(self.below.nodeName() == "Sort" and getattr(self.below, "global")())

    def nodes_named(self, *names: str) -> list[Any]:
        return [node for node in self.nodes if node.nodeName() in names]


def expected_answer(frame: DataFrame, rows: list[Row]) -> Answer:
    """Wraps plain Spark's `rows` for `frame` with the differences that its query allows."""
    top = _PlanTop.from_frame(frame)
    # Py4J cannot use Scala's default arguments, and `treeString` has one more from Spark 4.1.
    print_flags = [False] * (1 if SPARK_MINOR_VERSION < "4.1" else 2)
    plan = frame._jdf.queryExecution().analyzed().treeString(False, False, 1_000_000, *print_flags)
    return Answer(
        rows,
        ordered=top.ordered,
        limited=bool(top.nodes_named("GlobalLimit", "Offset")),
        inexact=_INEXACT_AGGREGATE.search(plan) is not None,
    )


def _with_sort_keys(frame: DataFrame, top: _PlanTop) -> DataFrame:
    """Rebuilds the query without its outer limit or offset, and with its sort keys appended."""
    jvm: Any = frame.sparkSession._jvm
    catalyst = jvm.org.apache.spark.sql.catalyst
    to_seq = jvm.PythonUtils.toSeq
    none, empty_seq = jvm.scala.Option.empty(), to_seq([])

    def project(columns: Any, more: list[Any], child: Any) -> Any:
        return catalyst.plans.logical.Project(to_seq(to_list(columns) + more), child)

    def alias(key: Any) -> Any:
        expression_id = catalyst.expressions.NamedExpression.newExprId()
        return catalyst.expressions.Alias(
            key, "sort_key", expression_id, empty_seq, none, empty_seq
        )

    keys = [alias(order.child()) for order in to_list(top.below.order())] if top.ordered else []
    plan = project(top.below.output(), keys, top.below)
    for node in reversed(top.nodes_named("Project", "WithCTE")):
        if node.nodeName() == "Project":
            plan = project(node.projectList(), [key.toAttribute() for key in keys], plan)
        else:
            plan = node.withNewPlan(plan)
    session = frame.sparkSession
    sql = jvm.org.apache.spark.sql
    dataset = (sql if SPARK_MINOR_VERSION == "3.5" else sql.classic).Dataset.ofRows(
        session._jsparkSession, plan
    )
    return DataFrame(dataset, session)


def find_ties(frame: DataFrame, expected: Answer) -> list[TieGroup]:
    """Returns a group for each sort key in the answer, with every row that could appear there.

    A limit without a sort makes a single group of all the query's rows. Call this with the plugin
    off.
    """
    top = _PlanTop.from_frame(frame)
    offset = sum(int(node.offsetExpr().eval(None)) for node in top.nodes_named("Offset"))
    end = offset + len(expected.rows)
    width = len(frame.columns)
    with_keys = _with_sort_keys(frame, top)

    def tied(left: Row, right: Row) -> bool:
        # The columns from `width` on are the sort keys. `==` lets 0.0 tie with -0.0, and `same`
        # lets NaN tie with NaN.
        return left[width:] == right[width:] or same(left[width:], right[width:], expected.inexact)

    # Read past the limit, until every row that ties with the answer's last row has been read.
    row_limit = end + 1000
    while len(rows := collect(with_keys.limit(row_limit))) == row_limit and tied(
        rows[end - 1], rows[-1]
    ):
        if row_limit > _MAX_TIED_ROWS:
            raise ValueError(f"over {_MAX_TIED_ROWS} rows tie at the limit: too many to check")
        row_limit *= 10

    starts = [i for i in range(len(rows)) if i == 0 or not tied(rows[i - 1], rows[i])]
    return [
        # The answer takes the part of a group that lies between `offset` and `end`.
        TieGroup([row[:width] for row in rows[start:stop]], min(stop, end) - max(start, offset))
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False)
        if start < end and stop > offset
    ]

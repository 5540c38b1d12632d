"""Runs one query on plain Spark, the evaluator and the JIT, and asserts that they agree."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from pyspark.sql import DataFrame, SparkSession

from bellows import report
from bellows.compare import ordering, plans
from bellows.compare.answers import Tie, difference
from bellows.compare.rows import QUERY_ERRORS, Row, collect, condition, describe
from bellows.compare.session import Mode, configured
from bellows.report import Operator

# Operators that have no native form, and so may stay on the JVM in every query.
ON_SPARK = frozenset({"CollectLimit", "LocalTableScan"})
# Stands for every operator.
ANY = "*"
# Stands for an expression with no kernel, which Spark evaluates inside a native operator.
CALLBACK = "callback"
# In place of the condition that Spark must raise: any, or none.
WHATEVER = "*"


@dataclass(frozen=True)
class _Outcome:
    """Rows or an error. There is no frame if the query failed analysis."""

    frame: DataFrame | None
    rows: list[Row]
    condition: str | None = None
    message: str = ""

    def __str__(self) -> str:
        if self.condition is None:
            return f"gives {len(self.rows)} rows: {self.rows[:5]}"
        return f"raises {self.condition}: {self.message}"


@dataclass(frozen=True)
class Checked:
    """A native run that gave Spark's answer."""

    frame: DataFrame
    operators: list[Operator]


def _run(build: Callable[[], DataFrame]) -> _Outcome:
    frame = None
    try:
        built = build()
        built._jdf.queryExecution().optimizedPlan()
        frame = built
        return _Outcome(frame, collect(frame))
    except QUERY_ERRORS as error:
        return _Outcome(frame, [], condition(error), describe(error))


def _placement_problem(
    operators: list[Operator], on_spark: Collection[str], reasons: Collection[str]
) -> str | None:
    fallbacks = [operator for operator in operators if not operator.native]
    allowed = ON_SPARK.union(on_spark)
    for operator in fallbacks:
        if allowed.isdisjoint([ANY, operator.kind, operator.name]):
            return f"{operator.name} stayed on Spark ({operator.reason})"
    for operator in operators:
        if operator.metrics.get("callbacks") and allowed.isdisjoint([ANY, CALLBACK]):
            return f"{operator.name} called back to Spark"
    if fallbacks and len(fallbacks) == len(operators) and not on_spark:
        return f"nothing ran natively: {[operator.name for operator in operators]}"
    given = [operator.reason for operator in operators if operator.reason]
    for reason in reasons:
        if not any(reason in text for text in given):
            return f"no fallback reason contains {reason!r}: {given}"
    return None


class Reference:
    """Plain Spark's answer to a query, for any number of native runs to be checked against.

    `query` is SQL, or a function that builds a new DataFrame on each call. `raises` is the error
    condition that Spark must raise.
    """

    def __init__(
        self, spark: SparkSession, query: str | Callable[[], DataFrame], raises: str | None = None
    ) -> None:
        self.spark = spark
        self.build = partial(spark.sql, query) if isinstance(query, str) else query
        with configured(spark, Mode.SPARK.settings):
            self.plain = _run(self.build)
        if raises not in (self.plain.condition, WHATEVER):
            wanted = f"raise {raises}" if raises else "succeed"
            raise AssertionError(f"plain Spark was expected to {wanted}, but {self.plain}")
        frame = self.plain.frame
        self.expected = None if frame is None else ordering.answer(frame, self.plain.rows)

    @cached_property
    def _ties(self) -> list[Tie]:
        assert self.plain.frame and self.expected
        with configured(self.spark, Mode.SPARK.settings):
            return ordering.ties(self.plain.frame, self.expected)

    def difference(self, rows: list[Row]) -> str | None:
        """How rows differ from Spark's answer, if they do."""
        assert self.expected
        return difference(self.expected, rows, lambda: self._ties)

    def check(
        self,
        settings: Mapping[str, str],
        on_spark: Collection[str] = (),
        reasons: Collection[str] = (),
    ) -> Checked | None:
        """Asserts that the query gives Spark's answer natively under these settings.

        `on_spark` names the operators that may stay on the JVM, and each of `reasons` must be part
        of some fallback's reason. Nothing runs if the query fails before physical planning.
        """
        __tracebackhide__ = True
        if self.expected is None:
            return None
        with configured(self.spark, settings):
            native = _run(self.build)
            if native.frame is None or native.condition != self.plain.condition:
                raise AssertionError(f"with {settings}, it {native}\nbut plain Spark {self.plain}")
            operators = report.operators(native.frame)
        if native.condition:
            # The stages after the one that failed were never planned.
            operators = [operator for operator in operators if operator.native or operator.reason]
        problem = self.difference(native.rows)
        if problem := problem or _placement_problem(operators, on_spark, reasons):
            raise AssertionError(f"with {settings}, {problem}\n{plans.final(native.frame)[:6000]}")
        return Checked(native.frame, operators)


def check(
    spark: SparkSession,
    query: str | Callable[[], DataFrame],
    *,
    on_spark: Collection[str] = (),
    reasons: Collection[str] = (),
    raises: str | None = None,
    modes: Collection[Mode] = (Mode.EVALUATOR, Mode.JIT),
) -> list[Operator]:
    """Checks `query` against its `Reference` in each mode, and returns the last one's operators."""
    __tracebackhide__ = True
    reference = Reference(spark, query, raises)
    last = [reference.check(mode.settings, on_spark, reasons) for mode in modes][-1]
    return last.operators if last else []

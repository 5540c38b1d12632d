"""Runs one query on plain Spark, the evaluator and the JIT, and asserts that they agree."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

from pyspark.sql import DataFrame, SparkSession

from harness import ordering, report
from harness.answers import Tie, difference
from harness.report import Operator
from harness.rows import QUERY_ERRORS, Row, collect, condition, describe
from harness.session import Mode, configured

# Operators that have no native form, and so may stay on the JVM in every query.
ON_SPARK = frozenset({"CollectLimit", "LocalTableScan"})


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
        if operator.kind not in allowed and operator.name not in allowed:
            return f"{operator.name} stayed on Spark ({operator.reason})"
    if fallbacks and len(fallbacks) == len(operators) and not on_spark:
        return f"nothing ran natively: {[operator.name for operator in operators]}"
    given = [operator.reason for operator in operators if operator.reason]
    for reason in reasons:
        if not any(reason in text for text in given):
            return f"no fallback reason contains {reason!r}: {given}"
    return None


def check(
    spark: SparkSession,
    query: str | Callable[[], DataFrame],
    *,
    on_spark: Collection[str] = (),
    reasons: Collection[str] = (),
    raises: str | None = None,
    modes: Collection[Mode] = (Mode.EVALUATOR, Mode.JIT),
) -> list[Operator]:
    """Asserts that `query` gives Spark's answer natively, and returns the last mode's operators.

    `query` is SQL, or a function that builds a new DataFrame on each call. `on_spark` names the
    operators that may stay on the JVM, each of `reasons` must be part of some fallback's reason,
    and `raises` is the error condition that Spark must raise.
    """
    __tracebackhide__ = True

    def build() -> DataFrame:
        return spark.sql(query) if isinstance(query, str) else query()

    with configured(spark, Mode.SPARK.settings):
        plain = _run(build)
    if plain.condition != raises:
        wanted = f"raise {raises}" if raises else "succeed"
        raise AssertionError(f"plain Spark was expected to {wanted}, but {plain}")
    if plain.frame is None:
        # It failed before physical planning, which is where the plugin comes in.
        return []
    reference = plain.frame
    expected = ordering.answer(reference, plain.rows)

    @cache
    def ties() -> list[Tie]:
        with configured(spark, Mode.SPARK.settings):
            return ordering.ties(reference, expected)

    operators = []
    for mode in modes:
        with configured(spark, mode.settings):
            native = _run(build)
            if native.frame is None or native.condition != plain.condition:
                raise AssertionError(f"{mode.value} {native}\nbut plain Spark {plain}")
            operators = report.operators(native.frame)
        if raises:
            # The stages after the one that failed were never planned.
            operators = [operator for operator in operators if operator.native or operator.reason]
        problem = difference(expected, native.rows, ties) or _placement_problem(
            operators, on_spark, reasons
        )
        if problem:
            plan = native.frame._jdf.queryExecution().executedPlan().toString()
            final_plan = plan.partition("+- == Initial Plan ==")[0]
            raise AssertionError(f"on {mode.value}, {problem}\n{final_plan[:6000]}")
    return operators

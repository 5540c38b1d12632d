"""Checks random queries against plain Spark, and shrinks any that differs to a small SQL case."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from pyspark.sql import SparkSession

from bellows.compare import plans
from bellows.compare.rows import QUERY_ERRORS, collect, condition
from bellows.compare.session import Mode, configured
from harness import oracle
from harness.fuzz import cases
from harness.fuzz.cases import Node, Table

QUERIES_PER_SEED = 50


@dataclass
class Fuzzer:
    spark: SparkSession
    # How many queries plain Spark answered, failed on, and rejected before physical planning.
    answered: int = 0
    raised: int = 0
    refused: int = 0

    def _load(self, table: Table, query: Node | None = None) -> None:
        with configured(self.spark, Mode.SPARK.settings):
            for statement in table.statements(str(query) if query else None):
                self.spark.sql(statement)

    def _difference(self, query: Node) -> str | None:
        reference = oracle.Reference(self.spark, str(query), oracle.ANY_OUTCOME)
        self.refused += reference.expected is None
        self.raised += bool(reference.expected and reference.plain.condition)
        self.answered += not reference.plain.condition
        try:
            for mode in (Mode.EVALUATOR, Mode.JIT):
                reference.check(oracle.settings_for(mode), [oracle.ANY_OPERATOR])
        except AssertionError as failure:
            return str(failure)
        return None

    def _condition(self, query: Node, mode: Mode) -> str | None:
        try:
            with configured(self.spark, oracle.settings_for(mode)):
                collect(self.spark.sql(str(query)))
        except QUERY_ERRORS as error:
            return condition(error)
        return None

    def _raises_for_another_row(self, table: Table, query: Node) -> bool:
        """Whether the errors differ only because Spark reached another failing row first.

        Spark sorts the input of a sort aggregate or sort-merge join, and Bellows does not.
        Bellows's error is accepted if some single row makes Spark throw the same error.
        """
        plain = oracle.Reference(self.spark, str(query), oracle.ANY_OUTCOME).plain
        if not (plain.frame and plain.condition):
            return False
        if not re.search("SortAggregate|SortMergeJoin", plans.final_plan_text(plain.frame)):
            return False
        native_conditions = {self._condition(query, mode) for mode in (Mode.EVALUATOR, Mode.JIT)}
        for row in table.rows:
            self._load(replace(table, rows=[row]), query)
            if (single_row_condition := self._condition(query, Mode.SPARK)) is not None:
                native_conditions.discard(single_row_condition)
        self._load(table)
        return not native_conditions

    def _shrink(self, table: Table, query: Node) -> str:
        """Simplifies the query and halves the table while the results differ. Returns the SQL."""
        # A second fuzzer keeps these runs out of this one's counts.
        uncounted = Fuzzer(self.spark)
        while smaller := next(filter(uncounted._difference, query.simplifications()), None):
            query = smaller
        while len(rows := table.rows) > 1:
            halves = [replace(table, rows=half) for half in (rows[::2], rows[1::2])]
            failing = next((half for half in halves if uncounted._differs_on(half, query)), None)
            if failing is None:
                break
            table = failing
        problem = (
            uncounted._differs_on(table, query) or "it differs only on all the columns"
        ).splitlines()[:4]
        lines = [f"-- {line[:400]}" for line in problem]
        return "\n".join([*lines, *(f"{sql};" for sql in [*table.statements(str(query)), query])])

    def _differs_on(self, table: Table, query: Node) -> str | None:
        self._load(table, query)
        return self._difference(query)

    def failures(self, seed: int) -> Iterator[str]:
        """Runs one seed's queries, and yields each that differs as a case for tests/sql."""
        rng = Random(seed)
        table = cases.random_table(rng)
        self._load(table)
        for number in range(QUERIES_PER_SEED):
            query = cases.random_query(table, rng)
            if self._difference(query) and not self._raises_for_another_row(table, query):
                yield f"-- case: fuzzed_{seed}_{number}\n{self._shrink(table, query)}"
                self._load(table)

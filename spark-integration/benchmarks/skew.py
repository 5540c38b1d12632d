"""Benchmarks of joins on a hot key, in each of the plan shapes that the skew tests cover."""

from bellows.compare.engines import BELLOWS, COMET, UNSPLIT
from bellows.compare.suite import Query, Suite
from harness import skew


def _queries(repeats: int) -> list[Query]:
    return [
        Query(name, sql, warm_ups=1, repeats=repeats, reads_tables=False)
        for name, sql in skew.queries().items()
    ]


SUITE = Suite(
    name="skew",
    summary="joins on a hot key",
    title="Joins of 12 million rows, of which 60% have one key",
    queries=_queries,
    engines=(COMET, UNSPLIT, BELLOWS),
    settings=skew.settings(threshold="4m", advisory="2m"),
    # Each engine writes its own copy of the tables, because a bucketed table must be in the
    # engine's catalogue.
    warm_up=[
        *skew.tables(rows=12_000_000, keys=500_000),
        "SELECT k % 9, max(a.weight), count(*) FROM keys a JOIN keys b USING (k) GROUP BY 1",
    ],
    measures_balance=True,
)

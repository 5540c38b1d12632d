"""Decides whether rows are Spark's answer.

That is the same multiset of rows, in the same order on the sort keys. Floating-point aggregates
agree to a relative 1e-9, and everything else exactly. Where rows tie, any that Spark could have
given will do.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from bellows.compare.rows import Row

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Answer:
    """Plain Spark's rows, and the freedom that the query leaves."""

    rows: list[Row]
    ordered: bool = False
    limited: bool = False
    # Whether it has an aggregate whose rounding depends on the order of the rows.
    inexact: bool = False


@dataclass(frozen=True)
class Tie:
    """All the rows with one sort key, of which the answer holds `taken`, in any order."""

    rows: list[Row]
    taken: int


def _key(value: Any, of_float: Callable[[float], Hashable]) -> Hashable:
    if isinstance(value, float):
        return (float, of_float(value))
    if isinstance(value, tuple | list):
        return tuple(_key(item, of_float) for item in value)
    if isinstance(value, dict):
        return frozenset((_exact(k), _key(v, of_float)) for k, v in value.items())
    return (type(value).__name__, bytes(value) if isinstance(value, bytearray) else value)


def _exact(value: Any) -> Hashable:
    """Equal for equal values only. Zeros of different sign differ, and NaN equals NaN."""
    return _key(value, float.hex)


def same(left: Any, right: Any, inexact: bool) -> bool:
    """Whether two values, or two rows, agree."""
    if inexact and type(left) is type(right):
        if isinstance(left, float) and left != 0 and math.isfinite(left):
            return math.isclose(left, right, rel_tol=TOLERANCE)
        if isinstance(left, tuple | list):
            pairs = zip(left, right, strict=False)
            return len(left) == len(right) and all(same(a, b, inexact) for a, b in pairs)
        if isinstance(left, dict):
            by_key = {_exact(key): value for key, value in right.items()}
            return len(left) == len(right) and all(
                _exact(key) in by_key and same(value, by_key[_exact(key)], inexact)
                for key, value in left.items()
            )
    return _exact(left) == _exact(right)


def _first_not_among(rows: list[Row], pool: list[Row], inexact: bool) -> Row | None:
    """A row that has no partner of its own in the pool."""
    unused = Counter(map(_exact, pool))
    unmatched = []
    for row in rows:
        if unused[key := _exact(row)] > 0:
            unused[key] -= 1
        else:
            unmatched.append(row)
    if not unmatched or not inexact:
        return next(iter(unmatched), None)

    # Only rows that differ in nothing but their floats can be close.
    def shape(row: Row) -> Hashable:
        return _key(row, lambda _: None)

    candidates = defaultdict(list)
    for row in sorted(pool, key=repr):
        if unused[key := _exact(row)] > 0:
            unused[key] -= 1
            candidates[shape(row)].append(row)
    for row in sorted(unmatched, key=repr):
        alike = candidates[shape(row)]
        index = next((i for i, other in enumerate(alike) if same(row, other, inexact)), None)
        if index is None:
            return row
        del alike[index]
    return None


def _against_ties(rows: list[Row], ties: list[Tie], inexact: bool) -> str | None:
    start = 0
    for tie in ties:
        stray = _first_not_among(rows[start : start + tie.taken], tie.rows, inexact)
        if stray is not None:
            if len(tie.rows) == 1:
                return f"row {start + 1} is {stray}, where Spark has {tie.rows[0]}"
            return (
                f"rows {start + 1} to {start + tie.taken} hold {stray}, which is not left among "
                f"the {len(tie.rows)} rows that may stand there, such as {tie.rows[0]}"
            )
        start += tie.taken
    if start != len(rows):
        return f"the rows differ, and Spark's ties account for {start} of {len(rows)}"
    return None


def difference(expected: Answer, rows: list[Row], ties: Callable[[], list[Tie]]) -> str | None:
    """How `rows` differ from Spark's answer, or None if they are one that Spark could give.

    `ties` costs a query, so it is called only when nothing else settles the matter.
    """
    if len(rows) != len(expected.rows):
        counts = f"{len(rows)} rows, where Spark has {len(expected.rows)}"
        return f"{counts}: {rows[:5]} against {expected.rows[:5]}"
    if expected.ordered:
        if same(expected.rows, rows, expected.inexact):
            return None
    else:
        stray = _first_not_among(rows, expected.rows, expected.inexact)
        if stray is None:
            return None
        if not expected.limited:
            missing = _first_not_among(expected.rows, rows, expected.inexact)
            return f"has the row {stray}, and lacks Spark's {missing}"
    return _against_ties(rows, ties(), expected.inexact)

"""Decides whether a query's rows match Spark's answer.

Rows match if they are the same multiset, in the same order on the sort keys. Floating-point
aggregates must agree to a relative 1e-9, and everything else exactly. Where rows tie on the sort
keys, any choice that Spark could have made is accepted.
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
    """Plain Spark's rows for a query, and the ways in which a correct result may differ."""

    rows: list[Row]
    # Whether the query ends in a global sort, so that the order of the rows matters.
    ordered: bool = False
    # Whether the query ends in a limit or offset, which may select other rows than Spark's did.
    limited: bool = False
    # Whether the query has an aggregate whose rounding depends on the order of its input.
    inexact: bool = False


@dataclass(frozen=True)
class TieGroup:
    """All the rows that share a sort key. The answer contains `taken` of them, in any order."""

    rows: list[Row]
    taken: int


def _hashable(value: Any, float_key: Callable[[float], Hashable]) -> Hashable:
    """Converts a value to a key that can be hashed, with `float_key` applied to each float."""
    if isinstance(value, float):
        return (float, float_key(value))
    if isinstance(value, tuple | list):
        return tuple(_hashable(item, float_key) for item in value)
    if isinstance(value, dict):
        return frozenset((_exact_key(k), _hashable(v, float_key)) for k, v in value.items())
    return (type(value).__name__, bytes(value) if isinstance(value, bytearray) else value)


def _exact_key(value: Any) -> Hashable:
    """Returns a key that only identical values share: 0.0 and -0.0 differ, and NaN equals NaN."""
    return _hashable(value, float.hex)


def same(left: Any, right: Any, inexact: bool) -> bool:
    """Whether two values or rows are equal. With `inexact`, floats may differ by `TOLERANCE`."""
    if inexact and type(left) is type(right):
        # Zeros, infinities and NaN are compared exactly, so that 0.0 and -0.0 still differ.
        if isinstance(left, float) and left != 0 and math.isfinite(left):
            return math.isclose(left, right, rel_tol=TOLERANCE)
        if isinstance(left, tuple | list):
            pairs = zip(left, right, strict=False)
            return len(left) == len(right) and all(same(a, b, inexact) for a, b in pairs)
        if isinstance(left, dict):
            by_key = {_exact_key(key): value for key, value in right.items()}
            return len(left) == len(right) and all(
                _exact_key(key) in by_key and same(value, by_key[_exact_key(key)], inexact)
                for key, value in left.items()
            )
    return _exact_key(left) == _exact_key(right)


def _first_unmatched(rows: list[Row], pool: list[Row], inexact: bool) -> Row | None:
    """Pairs each row with a distinct equal row of `pool`, and returns the first left unpaired."""
    unused = Counter(map(_exact_key, pool))
    unmatched = []
    for row in rows:
        if unused[key := _exact_key(row)] > 0:
            unused[key] -= 1
        else:
            unmatched.append(row)
    if not unmatched or not inexact:
        return next(iter(unmatched), None)

    # Pair the remaining rows within the tolerance. Two rows can be close only if they are identical
    # apart from their floats.
    def without_floats(row: Row) -> Hashable:
        return _hashable(row, lambda _: None)

    candidates = defaultdict(list)
    for row in sorted(pool, key=repr):
        if unused[key := _exact_key(row)] > 0:
            unused[key] -= 1
            candidates[without_floats(row)].append(row)
    for row in sorted(unmatched, key=repr):
        same_shape = candidates[without_floats(row)]
        index = next((i for i, other in enumerate(same_shape) if same(row, other, inexact)), None)
        if index is None:
            return row
        del same_shape[index]
    return None


def _difference_from_ties(rows: list[Row], ties: list[TieGroup], inexact: bool) -> str | None:
    """Checks that each consecutive slice of `rows` is drawn from the matching tie group."""
    start = 0
    for tie in ties:
        unexpected = _first_unmatched(rows[start : start + tie.taken], tie.rows, inexact)
        if unexpected is not None:
            if len(tie.rows) == 1:
                return f"row {start + 1} is {unexpected}, where Spark has {tie.rows[0]}"
            return (
                f"rows {start + 1} to {start + tie.taken} hold {unexpected}, which is not left "
                f"among the {len(tie.rows)} rows that may stand there, such as {tie.rows[0]}"
            )
        start += tie.taken
    if start != len(rows):
        return f"the rows differ, and Spark's ties account for {start} of {len(rows)}"
    return None


def difference(expected: Answer, rows: list[Row], ties: Callable[[], list[TieGroup]]) -> str | None:
    """Describes how `rows` differ from Spark's answer, or returns None if Spark could give them.

    `ties` runs a query, so it is called only when a direct comparison is inconclusive.
    """
    if len(rows) != len(expected.rows):
        counts = f"{len(rows)} rows, where Spark has {len(expected.rows)}"
        return f"{counts}: {rows[:5]} against {expected.rows[:5]}"
    if expected.ordered:
        if same(expected.rows, rows, expected.inexact):
            return None
    else:
        unexpected = _first_unmatched(rows, expected.rows, expected.inexact)
        if unexpected is None:
            return None
        if not expected.limited:
            missing = _first_unmatched(expected.rows, rows, expected.inexact)
            return f"has the row {unexpected}, and lacks Spark's {missing}"
    return _difference_from_ties(rows, ties(), expected.inexact)

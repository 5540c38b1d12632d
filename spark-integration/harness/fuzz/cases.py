"""Generates random tables and queries from the grammar, and simplifies a query for shrinking."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from harness.fuzz import grammar
from harness.fuzz.values import TYPES, value

_CHOICE = re.compile(r"<([^<>]*\|[^<>]*)>")
_SLOT = re.compile(f"<({'|'.join(TYPES)})>")
_ZONES = ["UTC", "America/Los_Angeles", "America/Sao_Paulo", "Pacific/Apia", "+05:45"]
_ROW_COUNT = 24


@dataclass(frozen=True)
class Node:
    """A query or an expression, as pieces of SQL with a child expression between each pair.

    `kind` is the expression's type, as a key of `TYPES`. It is empty for a whole query.
    """

    kind: str
    pieces: tuple[str, ...]
    children: tuple["Node", ...] = ()

    def __str__(self) -> str:
        between = [*map(str, self.children), ""]
        return "".join(piece + child for piece, child in zip(self.pieces, between, strict=True))

    def simplifications(self) -> Iterator["Node"]:
        """Yields trees in which one expression is replaced by a column or by its own child."""
        if self.kind and self.children:
            # Every type has a column with the suffix 0, such as `int0`.
            yield Node(self.kind, (f"{self.kind}0",))
            yield from (child for child in self.children if child.kind == self.kind)
        for index, child in enumerate(self.children):
            for simpler in child.simplifications():
                children = (*self.children[:index], simpler, *self.children[index + 1 :])
                yield replace(self, children=children)


@dataclass(frozen=True)
class Table:
    """The table `t` that one seed's queries read, and the session settings that they run under."""

    # Each column's values as SQL, by column name. The name is the type and a digit, as in `int0`.
    columns: dict[str, list[str]]
    # The indices of the rows to include. Shrinking removes some.
    rows: list[int]
    settings: dict[str, str]

    def statements(self, used_by: str | None = None) -> list[str]:
        """Returns the SQL that creates the table, with only the columns that `used_by` names."""
        names = [
            name for name in self.columns if used_by is None or re.search(rf"\b{name}\b", used_by)
        ]
        rows = ", ".join(
            f"({', '.join([str(row), *(self.columns[name][row] for name in names)])})"
            for row in self.rows
        )
        source = f"VALUES {rows} AS v({', '.join(['id', *names])})"
        return [
            *(f"SET {key}={text}" for key, text in self.settings.items()),
            "DROP TABLE IF EXISTS t",
            f"CREATE TABLE t USING parquet AS SELECT /*+ COALESCE(1) */ * FROM {source}",
        ]


def random_table(rng: Random) -> Table:
    names = {f"{kind}{n}": kind for kind in TYPES for n in range(rng.randint(1, 3))}
    columns = {name: [value(kind, rng) for _ in range(_ROW_COUNT)] for name, kind in names.items()}
    settings = {
        "spark.sql.ansi.enabled": rng.choice(["true", "false", "false"]),
        "spark.sql.session.timeZone": rng.choice(_ZONES),
        "spark.sql.adaptive.enabled": rng.choice(["true", "false"]),
        "spark.sql.parquet.writeLegacyFormat": rng.choice(["true", "false"]),
        # Spark's dictionary filter distinguishes 0.0 from -0.0, and so drops rows that match.
        "parquet.filter.dictionary.enabled": "false",
    }
    return Table(columns, list(range(_ROW_COUNT)), settings)


def _expand(kind: str, template: str, table: Table, rng: Random, depth: int) -> Node:
    """Resolves a template's choices, and fills each of its slots with a random expression."""
    while choice := _CHOICE.search(template):
        template = (
            template[: choice.start()] + rng.choice(choice[1].split("|")) + template[choice.end() :]
        )
    # The split alternates between a piece of SQL and the type of a slot.
    parts = _SLOT.split(" ".join(template.split()))
    children = (_random_expression(child, table, rng, depth) for child in parts[1::2])
    return Node(kind, tuple(parts[::2]), tuple(children))


def _random_expression(kind: str, table: Table, rng: Random, depth: int) -> Node:
    if depth == 0:
        column = rng.choice([name for name in table.columns if name[:-1] == kind])
        return Node(kind, (value(kind, rng) if rng.random() < 0.15 else column,))
    templates = grammar.GENERIC if rng.random() < 0.1 else grammar.EXPRESSIONS[kind].split(";")
    cast = rng.choice(["CAST", "CAST", "TRY_CAST"])
    template = f"{cast}({rng.choice(templates).replace('@', kind).strip()} AS {TYPES[kind]})"
    return _expand(kind, template, table, rng, rng.randrange(depth))


def random_query(table: Table, rng: Random) -> Node:
    template = rng.choice(grammar.QUERIES).replace("@", rng.choice(grammar.KEYS))
    template = re.sub(
        "<#>", lambda _: f"<{rng.choice([*TYPES, 'int', 'string', 'string'])}>", template
    )
    return _expand("", template, table, rng, rng.choice([1, 1, 2, 3]))

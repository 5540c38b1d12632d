"""Makes random cases from the grammar, and smaller forms of one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from harness.fuzz import grammar
from harness.fuzz.values import TYPES, value

_CHOICE = re.compile(r"<([^<>]*\|[^<>]*)>")
_SLOT = re.compile(f"<({'|'.join(TYPES)})>")
_ZONES = ["UTC", "America/Los_Angeles", "America/Sao_Paulo", "Pacific/Apia", "+05:45"]
_ROWS = 24


@dataclass(frozen=True)
class Node:
    """Pieces of SQL with a child between each two. A query has no `kind`."""

    kind: str
    pieces: tuple[str, ...]
    children: tuple["Node", ...] = ()

    def __str__(self) -> str:
        between = [*map(str, self.children), ""]
        return "".join(piece + child for piece, child in zip(self.pieces, between, strict=True))

    def smaller(self) -> Iterator["Node"]:
        if self.kind and self.children:
            yield Node(self.kind, (f"{self.kind}0",))
            yield from (child for child in self.children if child.kind == self.kind)
        for index, child in enumerate(self.children):
            for smaller in child.smaller():
                children = (*self.children[:index], smaller, *self.children[index + 1 :])
                yield replace(self, children=children)


@dataclass(frozen=True)
class Table:
    # Each column's name, with a value for each row.
    columns: dict[str, list[str]]
    rows: list[int]
    settings: dict[str, str]

    def statements(self, used_by: str | None = None) -> list[str]:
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


def table(dice: Random) -> Table:
    names = {f"{kind}{n}": kind for kind in TYPES for n in range(dice.randint(1, 3))}
    columns = {name: [value(kind, dice) for _ in range(_ROWS)] for name, kind in names.items()}
    settings = {
        "spark.sql.ansi.enabled": dice.choice(["true", "false", "false"]),
        "spark.sql.session.timeZone": dice.choice(_ZONES),
        "spark.sql.adaptive.enabled": dice.choice(["true", "false"]),
        "spark.sql.parquet.writeLegacyFormat": dice.choice(["true", "false"]),
        # Spark's reader tells 0.0 from -0.0 in a dictionary, and so loses rows that match.
        "parquet.filter.dictionary.enabled": "false",
    }
    return Table(columns, list(range(_ROWS)), settings)


def _filled(kind: str, template: str, of: Table, dice: Random, depth: int) -> Node:
    while choice := _CHOICE.search(template):
        template = (
            template[: choice.start()]
            + dice.choice(choice[1].split("|"))
            + template[choice.end() :]
        )
    parts = _SLOT.split(" ".join(template.split()))
    children = (_expression(child, of, dice, depth) for child in parts[1::2])
    return Node(kind, tuple(parts[::2]), tuple(children))


def _expression(kind: str, of: Table, dice: Random, depth: int) -> Node:
    if depth == 0:
        column = dice.choice([name for name in of.columns if name[:-1] == kind])
        return Node(kind, (value(kind, dice) if dice.random() < 0.15 else column,))
    templates = grammar.GENERIC if dice.random() < 0.1 else grammar.EXPRESSIONS[kind].split(";")
    cast = dice.choice(["CAST", "CAST", "TRY_CAST"])
    template = f"{cast}({dice.choice(templates).replace('@', kind).strip()} AS {TYPES[kind]})"
    return _filled(kind, template, of, dice, dice.randrange(depth))


def query(of: Table, dice: Random) -> Node:
    template = dice.choice(grammar.QUERIES).replace("@", dice.choice(grammar.KEYS))
    template = re.sub(
        "<#>", lambda _: f"<{dice.choice([*TYPES, 'int', 'string', 'string'])}>", template
    )
    return _filled("", template, of, dice, dice.choice([1, 1, 2, 3]))

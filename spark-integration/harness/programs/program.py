"""A seeded program: a source, steps, settings, and an action that looks at the result."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import TypeVar

from harness.programs.steps import FAMILIES, SOURCES, Known, Step
from harness.programs.tables import COLUMNS

T = TypeVar("T")

_MAX_SIZE = 8

# A program throws one condition at most, as Spark leaves open which of several comes first.
_ERRORS = [
    {"RISKY": "(100 div v)", "CAST_OF_S": "(3500 div (length(s) - 3) / -99 + id - 35)"},
    {"RISKY": "bigint(s)", "CAST_OF_S": "bigint(s)"},
]

# Each setting, its value, and the share of programs that have it.
_SETTINGS = [
    ("spark.sql.adaptive.enabled", "false", 0.2),
    ("spark.sql.adaptive.coalescePartitions.enabled", "false", 0.3),
    ("spark.sql.autoBroadcastJoinThreshold", "-1", 0.15),
    ("spark.bellows.maxBroadcastSize", "0", 0.3),
    ("spark.bellows.jit.enabled", "false", 0.2),
    (
        "spark.bellows.excludedOperators",
        "«Filter|Project|BroadcastHashJoin|Exchange|Sort|Scan»",
        0.15,
    ),
]


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    settings: tuple[tuple[str, str], ...]
    columns: tuple[str, ...]
    writes: bool

    @cached_property
    def known(self) -> Known | None:
        """What is determined of the result, or None if a step needs what is left open."""
        known = Known()
        for step in self.steps:
            if not step.needs(known) or (known := step.effect(known)).size > _MAX_SIZE:
                return None
        return known

    @property
    def source(self) -> str:
        lines = [step.source for step in self.steps] + [f".select{self.columns}"]
        return "(" + "\n    ".join(lines) + ")"

    def __str__(self) -> str:
        action = ".write.parquet(...)" if self.writes else ".collect()"
        return f"# with {dict(self.settings)}\n{self.source}{action}"

    def smaller(self) -> Iterator["Program"]:
        """Valid programs with one step, setting or column less."""
        candidates = [
            *(replace(self, steps=_without(self.steps, i)) for i in range(1, len(self.steps))),
            *(
                replace(self, settings=_without(self.settings, i))
                for i in range(len(self.settings))
            ),
            *(
                replace(self, columns=_without(self.columns, i))
                for i in range(1, len(self.columns))
            ),
        ]
        return (each for each in candidates if each.known)


def _without(items: tuple[T, ...], index: int) -> tuple[T, ...]:
    return items[:index] + items[index + 1 :]


def generate(seed: int) -> Program:
    dice = Random(seed)
    errors = dice.choice(_ERRORS)

    def chosen(text: str) -> str:
        text = re.sub("«(.*?)»", lambda m: dice.choice(m[1].split("|")), text)
        return re.sub("|".join(errors), lambda name: errors[name[0]], text)

    def step(family: list[Step]) -> Step:
        template = dice.choice(family)
        return replace(template, source=chosen(template.source))

    settings = [(key, chosen(value)) for key, value, share in _SETTINGS if dice.random() < share]
    columns = ("k", *(name for name in COLUMNS if name != "k" and dice.random() < 0.6))
    program = Program((step(SOURCES),), tuple(settings), columns, writes=dice.random() < 0.2)
    families, weights = zip(*FAMILIES, strict=True)
    for family in dice.choices(families, weights, k=dice.randint(1, 5)):
        longer = replace(program, steps=(*program.steps, step(family)))
        program = longer if longer.known else program
    return program

"""Parses the SQL case files in tests/sql. docs/development.md describes their format."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from bellows.compare.locations import SPARK_MINOR_VERSION

_ANNOTATION = re.compile(r"--\s*(case|spark|reason|raises|ends)(?: on ([\d. ]+))?:\s*(.*)")
_QUERY = re.compile(r"[\s(]*(SELECT|WITH|VALUES|FROM|TABLE)\b", re.IGNORECASE)


@dataclass
class Statement:
    """One statement, with the annotations above it."""

    sql: str = ""
    line: int = 0
    # From `-- spark:`. The operators that may fall back to Spark.
    on_spark: list[str] = field(default_factory=list)
    # From `-- reason:`. Text that must appear in a fallback reason.
    reasons: list[str] = field(default_factory=list)
    # From `-- raises:`. The error condition that the query must fail with.
    raises: str | None = None

    @property
    def is_query(self) -> bool:
        return _QUERY.match(self.sql) is not None

    @property
    def is_annotated(self) -> bool:
        return bool(self.on_spark or self.reasons or self.raises)


@dataclass
class Case:
    """The statements under one `-- case:` line, which run in order in one session."""

    path: Path
    name: str
    statements: list[Statement] = field(default_factory=list)
    # From `-- ends on`. Why this Spark version cannot run the rest of the case's statements.
    ends: str | None = None

    @property
    def id(self) -> str:
        return f"{self.path.stem}/{self.name}"


class CaseFormatError(Exception):
    def __init__(self, path: Path, line: int, problem: str) -> None:
        super().__init__(f"{path}:{line}: {problem}")


class _Parser:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.cases: list[Case] = []
        self.pending = Statement()
        self.line = 0

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise CaseFormatError(self.path, self.line, problem)

    def end_case(self) -> None:
        self.require(not self.pending.sql, "the statement above does not end with ';'")
        self.require(not self.pending.is_annotated, "the annotation above has no query")
        if self.cases:
            case = self.cases[-1]
            has_query = any(statement.is_query for statement in case.statements)
            self.require(has_query or case.ends, f"{case.name} has no query")

    def annotate(self, kind: str, text: str) -> None:
        self.require(text, f"'{kind}:' needs a value")
        if kind == "case":
            self.end_case()
            self.require(all(case.name != text for case in self.cases), f"{text} appears twice")
            self.cases.append(Case(self.path, text))
        elif kind == "spark":
            self.pending.on_spark += [name.strip() for name in text.split(",")]
        elif kind == "reason":
            self.pending.reasons.append(text)
        elif kind == "ends":
            self.cases[-1].ends = text
        else:
            # `-- raises on 4.3: nothing` cancels an earlier `-- raises:` for that Spark version.
            self.pending.raises = None if text == "nothing" else text

    def add_sql(self, text: str) -> None:
        self.require(self.cases, "a statement comes before the first '-- case:'")
        statement = self.pending
        statement.line = statement.line or self.line
        statement.sql += text + "\n"
        if text.endswith(";"):
            statement.sql = statement.sql.removesuffix(";\n")
            self.require(statement.is_query or not statement.is_annotated, "not a query")
            if not self.cases[-1].ends:
                self.cases[-1].statements.append(statement)
            self.pending = Statement()


def parse(path: Path) -> list[Case]:
    parser = _Parser(path)
    for line in path.read_text(encoding="utf-8").split("\n"):
        parser.line += 1
        text = line.strip()
        if annotation := _ANNOTATION.fullmatch(text):
            kind, versions, value = annotation.groups()
            parser.require(
                versions or kind != "ends", "'ends' needs the Spark versions that it is for"
            )
            if not versions or SPARK_MINOR_VERSION in versions.split():
                parser.annotate(kind, value)
        elif text and not text.startswith("--"):
            parser.add_sql(line.rstrip())
    parser.end_case()
    return parser.cases

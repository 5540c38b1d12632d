"""A user's own SQL files as queries."""

from argparse import ArgumentTypeError
from pathlib import Path

import sqlparse

from bellows.compare.suite import Query

_QUERY_WORDS = {"SELECT", "WITH", "VALUES", "FROM", "TABLE"}


def _first_word(statement: str) -> str:
    """Empty if it holds nothing but comments."""
    words = (
        value
        for kind, value in sqlparse.lexer.tokenize(statement)  # type: ignore[no-untyped-call]
        if kind not in sqlparse.tokens.Comment and value.strip(" \t\n(;")
    )
    return str(next(words, "")).upper()


def _jobs(path: Path) -> list[list[str]]:
    """Each query with the commands before it, and then any commands that are left."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ArgumentTypeError(f"cannot read {path} as UTF-8 text: {error}") from error
    jobs: list[list[str]] = [[]]
    for statement in sqlparse.split(text):
        if word := _first_word(statement):
            jobs[-1].append(statement)
            if word in _QUERY_WORDS:
                jobs.append([])
    if not jobs[0]:
        raise ArgumentTypeError(f"{path} holds no statement")
    return [job for job in jobs if job]


def queries(paths: list[Path], repeats: int) -> list[Query]:
    """They share one session, in order. Each is named for its file, and numbered if need be."""
    jobs = [(path.stem, job) for path in paths for job in _jobs(path)]
    stems = [stem for stem, _ in jobs]
    return [
        Query(
            stem if stems.count(stem) == 1 else f"{stem}:{stems[: index + 1].count(stem)}",
            job[-1],
            repeats=repeats,
            steps=tuple(job[:-1]),
            is_users=True,
        )
        for index, (stem, job) in enumerate(jobs)
    ]

"""Splits a user's SQL files into queries for the `sql` suite."""

from argparse import ArgumentTypeError
from pathlib import Path

import sqlparse

from bellows.compare.suite import Query

_QUERY_WORDS = {"SELECT", "WITH", "VALUES", "FROM", "TABLE"}


def _first_word(statement: str) -> str:
    """Returns a statement's first word in upper case, or an empty string if it is all comments."""
    words = (
        value
        for kind, value in sqlparse.lexer.tokenize(statement)  # type: ignore[no-untyped-call]
        if kind not in sqlparse.tokens.Comment and value.strip(" \t\n(;")
    )
    return str(next(words, "")).upper()


def _jobs(path: Path) -> list[list[str]]:
    """Splits a file into jobs, each of which is a query and the commands before it.

    Any commands after the last query form a final job.
    """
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
    """Returns the files' queries, which run in order in one session.

    A query is named after its file, and is numbered if that name is not unique.
    """
    jobs = [(path.stem, job) for path in paths for job in _jobs(path)]
    stems = [stem for stem, _ in jobs]
    return [
        Query(
            stem if stems.count(stem) == 1 else f"{stem}:{stems[: index + 1].count(stem)}",
            job[-1],
            repeats=repeats,
            steps=tuple(job[:-1]),
            is_user_sql=True,
        )
        for index, (stem, job) in enumerate(jobs)
    ]

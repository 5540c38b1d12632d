"""Generates a random table of text files from a seed: its schema, its options and its damage."""

import bz2
import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from harness.text_files import values

FILES_PER_TABLE = 100
CORRUPT_COLUMN = "_corrupt_record"

_COMMON_OPTIONS = {
    "mode": ["PERMISSIVE", "DROPMALFORMED", "DROPMALFORMED", "FAILFAST"],
    "dateFormat": list(values.DATE_FORMATS),
    "timestampFormat": list(values.TIME_FORMATS),
    "timestampNTZFormat": list(values.TIME_FORMATS)[1:],
    "timeZone": ["America/Los_Angeles", "Asia/Kathmandu"],
    "encoding": ["UTF-8"],
}
_OPTIONS = {
    "csv": _COMMON_OPTIONS
    | {
        "header": ["true"],
        "sep": [";", "\t", "|", " "],
        "quote": ["'", ""],
        "escape": ['"', '"', "'", ""],
        "comment": ["#"],
        "nullValue": ["NA", "-", "a word", 'x"y'],
        "emptyValue": ["none", "NA", "more than twelve bytes"],
        "nanValue": ["null", "1"],
        "ignoreLeadingWhiteSpace": ["true"],
        "ignoreTrailingWhiteSpace": ["true"],
        "unescapedQuoteHandling": ["BACK_TO_DELIMITER", "STOP_AT_CLOSING_QUOTE", "SKIP_VALUE"],
    },
    "json": _COMMON_OPTIONS
    | {
        "allowComments": ["true"],
        "allowSingleQuotes": ["false"],
        "allowNumericLeadingZeros": ["true"],
        "allowNonNumericNumbers": ["false"],
        "allowUnquotedControlChars": ["true"],
    },
    "text": {},
}
# 0xff is left out. Jackson takes a key that starts with it for the key without, but only if the
# same parser has met that key before.
_STRAY_BYTES = [
    *(bytes([byte]) for byte in b'""\'\\,;#{}[]: \t\r\n\0\xfe\xc3'),
    b"\xef\xbb\xbf",
    b'""',
    b"\\u12",
]


@dataclass(frozen=True)
class Table:
    format: str
    # Each column's name and type.
    columns: dict[str, str]
    options: dict[str, str]


def _json_column(rng: Random, options: dict[str, str], depth: int) -> tuple[str, Callable[[], str]]:
    """Returns a random type, and a function that writes its values."""
    shape = rng.choice(["flat"] * 5 + ["struct", "array", "map"] * (depth < 2))
    write: Callable[[], str]
    if shape == "flat":
        kind = rng.choice(values.FLAT_TYPES)
        text = values.writer(rng, kind, options)
        is_quoted = kind == "string" or kind.startswith(("date", "time"))

        def write() -> str:
            quotes = is_quoted != (rng.random() < 0.02)
            return json.dumps(text(), ensure_ascii=rng.random() < 0.3) if quotes else text()

    elif shape == "struct":
        fields = {name: _json_column(rng, options, depth + 1) for name in ("x", "y")}
        kind = f"struct<x: {fields['x'][0]}, y: {fields['y'][0]}>"
        write = _json_object(rng, {name: field[1] for name, field in fields.items()})
    else:
        element, item = _json_column(rng, options, depth + 1)
        kind = f"array<{element}>" if shape == "array" else f"map<string, {element}>"

        def write() -> str:
            if shape == "array":
                return f"[{', '.join(item() for _ in range(rng.randrange(4)))}]"
            return "{" + ",".join(f'"k{key}":{item()}' for key in range(rng.randrange(3))) + "}"

    odd = ["null"] * 9 + ["{}", "[]", '""', "12", "1.50", "true", '{"x" : [1, 2]}']
    return kind, lambda: rng.choice(odd) if rng.random() < 0.06 else write()


def _json_object(rng: Random, fields: dict[str, Callable[[], str]]) -> Callable[[], str]:
    def write() -> str:
        members = [f'"{name}": {value()}' for name, value in fields.items() if rng.random() < 0.9]
        if rng.random() < 0.1:
            members.append(rng.choice([*members, '"C0": 1', '"\\u0063\\u0030":null', '"z":[{}]']))
            rng.shuffle(members)
        return "{" + ",".join(members) + "}"

    return write


def _json_lines(rng: Random, options: dict[str, str]) -> tuple[dict[str, str], Callable[[], str]]:
    columns = {f"c{index}": _json_column(rng, options, 0) for index in range(rng.randint(1, 5))}
    record = _json_object(rng, {name: column[1] for name, column in columns.items()})

    def line() -> str:
        return f"[{record()}, {record()}]" if rng.random() < 0.02 else record()

    return {name: column[0] for name, column in columns.items()}, line


def _csv_lines(rng: Random, options: dict[str, str]) -> tuple[dict[str, str], Callable[[], str]]:
    columns = {f"c{index}": rng.choice(values.FLAT_TYPES) for index in range(rng.randint(1, 6))}
    writers = [values.writer(rng, kind, options) for kind in columns.values()]
    separator, quote = options.get("sep", ","), options.get("quote", '"')
    escape = options.get("escape", "\\")

    def field(text: str) -> str:
        if rng.random() < 0.08:
            text = rng.choice(["", options.get("nullValue", "")])
        if quote and rng.random() < (0.9 if separator in text or quote in text else 0.15):
            text = quote + text.replace(quote, rng.choice([escape] * 9 + [quote]) + quote) + quote
        return f" {text}  " if rng.random() < 0.02 else text

    def line() -> str:
        count = len(writers) + rng.choice([0] * 30 + [-2, -1, 1])
        return separator.join(field(writers[index % len(writers)]()) for index in range(count))

    return columns, line


def _damaged(rng: Random, line: bytes) -> bytes:
    at = rng.randint(0, len(line))
    return rng.choice(
        [
            line[:at],
            line[:at] + line[at + 1 :],
            line[:at] + rng.choice(_STRAY_BYTES) + line[at:],
            line[:at] + rng.choice(_STRAY_BYTES) + line[at:],
            rng.choice([b"", b" ", b"\t\x01", b"# note", b"  # note"]),
        ]
    )


def write_table(rng: Random, folder: Path) -> Table:
    kind = rng.choice(["csv"] * 5 + ["json"] * 4 + ["text"])
    options = {key: rng.choice(some) for key, some in _OPTIONS[kind].items() if rng.random() < 0.25}
    if rng.random() < 0.1:
        options["lineSep"] = rng.choice(["\n", "\r\n"])
    columns, line = (_json_lines if kind == "json" else _csv_lines)(rng, options)
    if kind == "text":
        columns = {"value": "string"}
    elif rng.random() < 0.5:
        columns[CORRUPT_COLUMN] = "string"
    folder.mkdir()
    for index in range(FILES_PER_TABLE):
        lines = [line().encode() for _ in range(rng.choice([1, 3, 12, 30]))]
        if "header" in options:
            names = [name for name in columns if name != CORRUPT_COLUMN]
            lines.insert(0, options.get("sep", ",").join(names).encode())
        lines = [_damaged(rng, text) if rng.random() < 0.1 else text for text in lines]
        end = options.get("lineSep", rng.choice(["\n", "\n", "\r\n", "\r"])).encode()
        data = rng.choice([b""] * 9 + [b"\xef\xbb\xbf"]) + end.join(lines) + rng.choice([end, b""])
        suffix = rng.choice([""] * 16 + [".gz"] * 3 + [".bz2"] * (index % 10 == 0))
        if suffix == ".gz":
            # Two members, as `cat a.gz b.gz` makes.
            data = gzip.compress(data[:40]) + gzip.compress(data[40:])
        (folder / f"{index}.{kind}{suffix}").write_bytes(
            bz2.compress(data) if suffix == ".bz2" else data
        )
    return Table(kind, columns, options)

"""The fuzzer's types, and random SQL values of each type, most of which are edge cases."""

from random import Random

_TEXT = [
    *["", " ", "a", "abc", "ABC def", " padded ", "a,b,,c", "aaa", "twelve bytes", "thirteen byte"],
    *["é", "ßİǆ", "日本語のテキスト", "\U0001f34ex", "a\\nb", "end\\n", "tab\\t", "%_", "k=v&x=1"],
    *["0", "-1", "+7", " 12 ", "1.5", "1e3", "-0.0", "NaN", "2147483648", "0x1F", "true", "4142"],
    *["2024-02-29", "2023-02-29", "1582-10-10", "2024-3-1", "2024-03-10 02:30:00", "20240229"],
    *["2024-11-03T01:30:00.5", "1969-12-31 23:59:59.9999999Z", "2024-01-01 00:00:00+05:30", "QUJD"],
]
_JSON = [
    *[
        '{"a":1,"b":"x","c":[1,2,{"d":null}]}',
        '{"a":null,"a":2}',
        '{ "a" : 1.50 , "b" : "\\\\u00e9\\\\n" }',
    ],
    *[
        '{"a":{"d":[]},"c":[null,1e2,-0]}',
        '{"a":99999999999,"b":true}',
        '{"a":1,}',
        '{"a":01}',
        "{\\'a\\':1}",
    ],
    *[
        '[1,"x",[2]]',
        '{"b":"\U0001f34e","c":["\U0001f34e"]}',
        '{"a":1} x',
        "{}",
        "null",
        "7",
        "",
        '{"a":"1"',
    ],
]
_TIMESTAMPS = [
    *[
        "1970-01-01 00:00:00",
        "1969-12-31 23:59:59.999999",
        "2024-02-29 12:34:56.789",
        "2024-03-10 09:59:59",
    ],
    *["2024-03-10 10:00:00", "2024-11-03 08:30:00", "2024-11-03 09:30:00", "2018-11-04 03:00:00"],
    *["2011-12-30 10:00:00", "1883-11-18 19:59:00", "1582-10-15 00:00:00", "0001-01-02 00:00:00"],
    *["9999-12-30 23:59:59", "2021-01-03 23:00:00", "2023-01-31 06:00:00", "2150-07-01 00:00:00"],
]
_FLOATS = [
    "0.0",
    "-0.0",
    "0.5",
    "-1.5",
    "2.5",
    "1",
    "0.1",
    "NaN",
    "Infinity",
    "-Infinity",
    "1e10",
    "1e-7",
]

# The SQL type for each type name that the templates use.
TYPES = {
    "bool": "BOOLEAN",
    "tiny": "TINYINT",
    "int": "INT",
    "long": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "decimal": "DECIMAL(9,2)",
    "wide": "DECIMAL(30,6)",
    "string": "STRING",
    "json": "STRING",
    "date": "DATE",
    "time": "TIMESTAMP",
    "local": "TIMESTAMP_NTZ",
    "ints": "ARRAY<INT>",
    "strings": "ARRAY<STRING>",
    "map": "MAP<STRING,INT>",
    "struct": "STRUCT<a:INT,b:STRING,c:DECIMAL(30,6)>",
    "structs": "ARRAY<STRUCT<a:INT,b:STRING,c:DECIMAL(30,6)>>",
}


def _integer(rng: Random, bits: int) -> int:
    edge = 1 << (bits - 1)
    return rng.choice(
        [-edge, edge - 1, rng.randrange(-edge, edge), *rng.choices(range(-3, 13), k=9)]
    )


def _uncast_value(kind: str, rng: Random) -> str:
    def elements(element_kind: str) -> str:
        return ", ".join(value(element_kind, rng) for _ in range(rng.choice([0, 1, 2, 3, 5])))

    match kind:
        case "bool":
            return rng.choice(["true", "false"])
        case "tiny" | "int" | "long":
            return f"'{_integer(rng, {'tiny': 8, 'int': 32, 'long': 64}[kind])}'"
        case "float" | "double":
            return f"'{rng.choice([*_FLOATS, *(rng.uniform(-n, n) for n in (1, 1, 9, 9, 700))])}'"
        case "decimal":
            return rng.choice(
                ["0", "0.05", "-2.5", "9999999.99", "-9999999.99", f"{rng.randrange(9999) / 100}"]
            )
        case "wide":
            return rng.choice(
                ["0", "0.000001", "-1.5", "9" * 24 + ".999999", "-9223372036854.775809"]
            )
        case "string":
            # The invalid UTF-8 does not end in a truncated character, because Spark's `substring`
            # would then read past the end of the string.
            return "X'61FF80E22062'" if rng.random() < 0.03 else f"'{rng.choice(_TEXT)}'"
        case "json":
            return f"'{rng.choice(_JSON)}'"
        case "date":
            return f"'{rng.choice(_TIMESTAMPS)[:10]}'"
        case "time" | "local":
            return f"'{rng.choice(_TIMESTAMPS)}{'Z' if kind == 'time' else ''}'"
        case "map":
            keys = rng.sample(["a", "abc", "", "é"], rng.randrange(4))
            return "map(" + ", ".join(f"'{key}', {value('int', rng)}" for key in keys) + ")"
        case "struct":
            return f"struct({', '.join(value(field, rng) for field in ('int', 'string', 'wide'))})"
        case _:
            return f"array({elements(kind.removesuffix('s'))})"


def value(kind: str, rng: Random) -> str:
    return f"CAST({'NULL' if rng.random() < 0.12 else _uncast_value(kind, rng)} AS {TYPES[kind]})"

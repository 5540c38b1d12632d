"""Generates a table and a random sequence of commands on it, as SQL."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

TABLE = "{table}"
# Starts a command that is not SQL. The rest is a list of columns, ` WHERE ` and a condition.
EQUALITY_DELETE = "EQUALITY_DELETE "


@dataclass(frozen=True)
class Column:
    """A column, and the SQL that computes its value from the bigint `n`."""

    name: str
    type: str
    value: str
    wider_type: str | None = None

    @property
    def has_exact_keys(self) -> bool:
        """Whether the column is flat, and not floating-point."""
        return "<" not in self.type and self.type not in ("FLOAT", "DOUBLE")


_KEY = Column("id", "BIGINT", "n")
_COLUMNS = [
    Column("k", "INT", "nullif(int(n % 3), 2)", "BIGINT"),
    Column("label", "STRING", "array('a b', '', 'x/y=%', 'é', NULL)[int(n % 5)]"),
    Column("text", "STRING", "if(n % 7 = 0, NULL, repeat(md5(string(n)), int(n % 3)))"),
    Column("price", "DECIMAL(7, 2)", "nullif(n % 900 - 400, 3) / 4", "DECIMAL(20, 2)"),
    Column("total", "DECIMAL(30, 6)", "(n - 50) * 1234567890123.456789", "DECIMAL(34, 8)"),
    Column("ratio", "FLOAT", "if(n % 31 = 0, float('NaN'), nullif(n % 9, 4) - 2.5)", "DOUBLE"),
    Column("weight", "DOUBLE", "if(n % 13 = 0, NULL, n / 3)"),
    Column("day", "DATE", "date_add(DATE '1969-12-30', int(n % 4))", "TIMESTAMP_NTZ"),
    Column("at", "TIMESTAMP", "timestamp_micros(1700000000000123 + n % 3 * 86400000000)"),
    Column("flag", "BOOLEAN", "if(n % 5 = 0, NULL, n % 2 = 0)"),
    Column("blob", "BINARY", "unhex(hex(n % 300))"),
    Column(
        "tags", "ARRAY<INT>", "if(n % 4 = 0, NULL, array_repeat(nullif(int(n), 5), int(n % 3)))"
    ),
    Column("counts", "MAP<STRING, BIGINT>", "if(n % 6 = 0, NULL, map(string(n % 4), n))"),
    Column(
        "nest",
        "STRUCT<a: INT, b: STRUCT<c: STRING, d: ARRAY<DOUBLE>>>",
        "if(n % 8 = 0, NULL, named_struct('a', int(n), 'b', if(n % 3 = 0, NULL, "
        "named_struct('c', string(n), 'd', if(n % 5 = 0, NULL, array(double(n)))))))",
    ),
]
_DELTA_PARTITIONS = ["k", "label", "day", "at", "flag"]
_ICEBERG_PARTITIONS = {
    "k": "k",
    "label": "label",
    "day": "months(day)",
    "at": "days(at)",
    "id": "bucket(3, id)",
    "text": "truncate(1, text)",
    "price": "truncate(5000, price)",
}


class History:
    """The commands for one seed. Each names its table as `TABLE`."""

    def __init__(self, table_format: str, seed: int, supports_widening: bool) -> None:
        self.format, self._random = table_format, random.Random(seed)
        self._supports_widening = supports_widening
        self._columns = [_KEY, *self._random.sample(_COLUMNS, self._random.randint(2, 7))]
        self._next_id = self._next_name = 0
        # These columns are never dropped, which would leave their files to Iceberg's reader.
        self._delete_keys: set[str] = set()
        self.properties = self._choose_properties()
        names = [column.name for column in self._columns]
        candidates = _DELTA_PARTITIONS if table_format == "delta" else list(_ICEBERG_PARTITIONS)
        candidates = [name for name in candidates if name in names]
        count = min(len(candidates), self._random.choice([0, 1, 1, 2]))
        self._partitioned_by = self._random.sample(candidates, count)

    def _choose_properties(self) -> dict[str, str]:
        choice = self._random.choice
        if self.format == "delta":
            properties = {
                "delta.enableChangeDataFeed": choice(["true", "true", "false"]),
                "delta.enableDeletionVectors": choice(["true", "true", "false"]),
                "delta.enableRowTracking": choice(["true", "false", "false"]),
                "delta.autoOptimize.optimizeWrite": choice(["true", "false", "false"]),
                "delta.columnMapping.mode": choice(["none", "name", "id"]),
            }
            if self._supports_widening:
                properties["delta.enableTypeWidening"] = "true"
            return properties
        modes = ["copy-on-write", "merge-on-read"]
        return {
            "format-version": choice(["2", "2", "3"]),
            "read.split.adaptive-size.enabled": choice(["true", "false"]),
            "write.parquet.compression-codec": choice(["zstd", "snappy", "gzip"]),
            "write.parquet.page-row-limit": choice(["20000", "100"]),
            "write.distribution-mode": choice(["hash", "hash", "none"]),
            "write.delete.granularity": choice(["file", "partition"]),
            **{f"write.{kind}.mode": choice(modes) for kind in ("delete", "update", "merge")},
        }

    def _values(self, offset: int) -> list[str]:
        """`n` is the id plus an offset, so that a rewritten id gets new values."""
        return [
            f"CAST({column.value} AS {column.type})" if column.name != "id" else f"n - {offset}"
            for column in self._columns
        ]

    def _rows(self, first: int, count: int, step: int = 1) -> str:
        offset = self._random.randrange(50)
        named = zip(self._values(offset), self._columns, strict=True)
        columns = ", ".join(f"{value} AS `{column.name}`" for value, column in named)
        numbers = f"range({first}, {first + count * step}, {step}, {self._random.randint(1, 3)})"
        return f"SELECT {columns} FROM (SELECT id + {offset} AS n FROM {numbers})"

    def _new_rows(self) -> str:
        count = self._random.choice([0, 1, 40, 40, 700, 6000])
        self._next_id += count
        return self._rows(self._next_id - count, count)

    def _condition(self) -> str:
        """Returns a random filter on the table's current columns."""
        bound = self._random.randint(0, self._next_id)
        column = self._random.choice(self._columns)
        return self._random.choice(
            [
                f"id % {self._random.randint(2, 11)} = 1",
                f"id BETWEEN {bound} AND {bound + 150}",
                f"id > {bound} AND `{column.name}` IS NOT NULL",
                f"`{column.name}` IS NULL",
            ]
        )

    def read_condition(self, choices: random.Random) -> str:
        """Returns `true`, or a filter that file statistics can decide.

        Floats are left out, because Iceberg and Spark disagree on how NaN compares.
        """
        column = choices.choice([column for column in self._columns if column.has_exact_keys])
        number = f"{choices.randint(0, self._next_id)}L"
        value = re.sub(r"\bn\b", number, column.value)
        comparison = choices.choice(["=", "<=", ">=", "<=>"])
        compared = f"`{column.name}` {comparison} CAST({value} AS {column.type})"
        tested = f"`{choices.choice(self._columns).name}` IS {choices.choice(['', 'NOT '])}NULL"
        return choices.choice(["true", "true", compared, compared, tested, f"id > {number}"])

    def _assignment(self) -> str:
        column = self._random.choice(self._columns[1:])
        value = f"transform(array(t.id + 1), n -> CAST({column.value} AS {column.type}))[0]"
        return f"`{column.name}` = {value}"

    def _merge(self) -> str:
        first, count = self._random.randint(0, self._next_id), self._random.choice([5, 300])
        self._next_id = max(self._next_id, first + 3 * count)
        optional = [
            "WHEN MATCHED AND s.id % 5 = 0 THEN DELETE",
            f"WHEN MATCHED AND s.id % 4 = 1 THEN UPDATE SET {self._assignment()}",
            "WHEN MATCHED THEN UPDATE SET *",
            "WHEN NOT MATCHED AND s.id % 7 > 0 THEN INSERT *",
            "WHEN NOT MATCHED BY SOURCE AND t.id % 17 = 0 THEN DELETE",
        ]
        clauses = [clause for clause in optional if self._random.random() < 0.6] or optional[2:4]
        source = self._rows(first, count, step=3)
        return f"MERGE INTO {TABLE} t USING ({source}) s ON t.id = s.id {' '.join(clauses)}"

    def _schema_change(self) -> str:
        self._next_name += 1
        new_name = f"c{self._next_name}"
        free = [column for column in self._columns[1:] if column.name not in self._partitioned_by]
        kind = self._random.choice(["add", "rename", "drop", "widen", "repartition"])
        is_mapped = self.properties.get("delta.columnMapping.mode") != "none"
        if kind == "repartition" and self.format == "iceberg":
            width = self._next_name + 3
            return f"ALTER TABLE {TABLE} ADD PARTITION FIELD truncate({width}000, id)"
        if len(free) > 1:
            column = self._random.choice(free)
            position = self._columns.index(column)
            if kind == "rename" and is_mapped:
                self._columns[position] = replace(column, name=new_name)
                self._delete_keys.update([new_name] * (column.name in self._delete_keys))
                return f"ALTER TABLE {TABLE} RENAME COLUMN `{column.name}` TO {new_name}"
            if kind == "drop" and is_mapped and column.name not in self._delete_keys:
                self._columns.remove(column)
                return f"ALTER TABLE {TABLE} DROP COLUMN `{column.name}`"
            if kind == "widen" and self._can_widen(column):
                assert column.wider_type
                self._columns[position] = replace(column, type=column.wider_type, wider_type=None)
                return f"ALTER TABLE {TABLE} ALTER COLUMN `{column.name}` TYPE {column.wider_type}"
        self._columns.append(added := replace(self._random.choice(_COLUMNS), name=new_name))
        return f"ALTER TABLE {TABLE} ADD COLUMN {new_name} {added.type}"

    def _can_widen(self, column: Column) -> bool:
        """Iceberg cannot change a decimal's scale, or turn a date into a timestamp."""
        keeps_unit = column.type not in ("DATE", "DECIMAL(30, 6)")
        is_allowed = self._supports_widening and (keeps_unit or self.format == "delta")
        return is_allowed and column.wider_type is not None

    def _equality_delete(self) -> str:
        flat = [column for column in self._columns if column.has_exact_keys]
        keys = [
            c.name for c in self._random.sample(flat, self._random.randint(1, min(3, len(flat))))
        ]
        self._delete_keys.update(keys)
        first = self._random.randint(0, self._next_id)
        return f"{EQUALITY_DELETE}{','.join(keys)} WHERE id BETWEEN {first} AND {first + 1}"

    def _compaction(self) -> str:
        if self.format == "delta":
            return f"OPTIMIZE {TABLE}"
        options = "map('rewrite-all', 'true')"
        return f"CALL iceberg.system.rewrite_data_files(table => '{TABLE}', options => {options})"

    def _create(self) -> list[str]:
        fields = [
            name if self.format == "delta" else _ICEBERG_PARTITIONS[name]
            for name in self._partitioned_by
        ]
        partitions = f"PARTITIONED BY ({', '.join(fields)})" if fields else ""
        properties = ", ".join(f"'{key}' = '{value}'" for key, value in self.properties.items())
        definition = f"USING {self.format} {partitions} TBLPROPERTIES ({properties})"
        self._next_id = 500
        # Delta refuses `CREATE TABLE AS` for a table with both column mapping and a change feed.
        if (
            self.properties.get("delta.enableChangeDataFeed") != "true"
            and self._random.random() < 0.7
        ):
            return [f"CREATE TABLE {TABLE} {definition} AS {self._rows(0, 500)}"]
        columns = "".join(f", `{column.name}` {column.type}" for column in self._columns[1:])
        create = f"CREATE TABLE {TABLE} (id BIGINT NOT NULL{columns}) {definition}"
        return [create, f"INSERT INTO {TABLE} {self._rows(0, 500)}"]

    def commands(self, count: int) -> Iterator[str]:
        """Yields the commands that create and fill the table, and then `count` more."""
        yield from self._create()
        weighted = [
            (3, lambda: f"INSERT INTO {TABLE} {self._new_rows()}"),
            (1, lambda: f"INSERT OVERWRITE {TABLE} {self._new_rows()}"),
            (3, lambda: f"DELETE FROM {TABLE} WHERE {self._condition()}"),
            (3, lambda: f"UPDATE {TABLE} t SET {self._assignment()} WHERE {self._condition()}"),
            (4, self._merge),
            (3, self._schema_change),
            (2, self._compaction),
            (5 * (self.format == "iceberg" and not self._partitioned_by), self._equality_delete),
        ]
        weights, generators = zip(*weighted, strict=True)
        for _ in range(count):
            yield self._random.choices(generators, weights)[0]()

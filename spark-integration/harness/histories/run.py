"""Applies a history to two tables, with the plugin off and on, and compares them at each step."""

import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from bellows import report
from bellows.compare.locations import SPARK_MINOR_VERSION
from bellows.compare.rows import Row, collect
from bellows.compare.session import Mode, configured
from harness import lakehouse
from harness.histories import commits
from harness.histories.equality_deletes import delete_keys
from harness.histories.history import EQUALITY_DELETE, TABLE, History

_SETTINGS = {
    # Each scan gets one task. The two tables' files differ a little in size, and would otherwise be
    # divided among tasks, and so rewritten, in different ways.
    "spark.sql.files.minPartitionNum": "1",
    "spark.sql.ui.explainMode": "simple",
}


def _assert_same(what: str, wanted: object, found: object) -> None:
    """Lists are compared in any order, and the message has only the items that differ."""
    if isinstance(wanted, list) and isinstance(found, list):
        wanted, found = (Counter(map(repr, items)) for items in (wanted, found))
        wanted, found = wanted - found, found - wanted
    assert wanted == found, f"{what}:\nSpark has {wanted!s:.2500}\nBellows has {found!s:.2500}"


@dataclass
class _Tables:
    """The same table twice: Spark alone changes `plain`, and Bellows changes `native`."""

    spark: SparkSession
    history: History
    plain: str
    native: str
    random: random.Random
    has_delete_files: bool = False

    def apply(self, table: str, command: str) -> None:
        if command.startswith(EQUALITY_DELETE):
            columns, condition = command.removeprefix(EQUALITY_DELETE).split(" WHERE ")
            delete_keys(self.spark, table, columns.split(","), condition)
        else:
            self.spark.sql(command.replace(TABLE, table))

    def _read_natively(self, sql: str, dropped: Iterable[str] = ()) -> list[Row]:
        with configured(self.spark, Mode.JIT.settings):
            rows = collect(frame := self.spark.sql(sql).drop(*dropped))
            lakehouse.assert_scans_are_native(report.operators(frame))
        return rows

    def _metadata_columns(self) -> list[str]:
        properties = self.history.properties
        if self.history.format == "iceberg":
            has_lineage = properties["format-version"] == "3" and SPARK_MINOR_VERSION != "3.5"
            lineage = ["_row_id", "_last_updated_sequence_number"]
            return ["_file", "_pos", "_spec_id", *lineage * has_lineage]
        tracks_rows = properties["delta.enableRowTracking"] == "true"
        tracking = ["_metadata.row_id", "_metadata.row_commit_version"]
        return ["_metadata.file_name", *tracking * tracks_rows]

    def compare_rows(self) -> None:
        """Spark reads both tables whole, and Bellows reads its own with a random filter."""
        metadata = self._metadata_columns() * self.random.randint(0, 1)
        columns = ", ".join(["*", *metadata])
        condition = self.history.read_condition(self.random)
        # Here the condition is a column, so no statistics can exclude a row from the reference.
        flagged = collect(self.spark.sql(f"SELECT {columns}, {condition} FROM {self.native}"))
        rows = [row[: -1 - len(metadata)] for row in flagged]
        _assert_same("rows", collect(self.spark.table(self.plain)), rows)
        # Below a shuffle, a scan may pack its splits into other tasks.
        hint = self.random.choice(["", "/*+ REPARTITION(1) */"])
        filtered = f"SELECT {hint} {columns} FROM {self.native} WHERE {condition}"
        wanted = [row[:-1] for row in flagged if row[-1]]
        _assert_same(filtered, wanted, self._read_natively(filtered))

    def compare_commits(self) -> None:
        last_commit = commits.delta if self.history.format == "delta" else commits.iceberg
        wanted, found = (last_commit(self.spark, table) for table in (self.plain, self.native))
        for key in wanted:
            _assert_same(key, wanted[key], found[key])
        self.has_delete_files |= wanted["metrics"].get("total-delete-files", "0") != "0"
        has_feed = self.history.properties.get("delta.enableChangeDataFeed") == "true"
        if has_feed and "COLUMN" not in wanted["operation"]:
            self._compare_delta_changes(wanted["version"])

    def _compare_delta_changes(self, version: int) -> None:
        """Either engine may be the one to read the change files that Bellows wrote."""
        sql, dropped = "SELECT * FROM table_changes('{}', {}, {})", ["_commit_timestamp"]
        plain, native = (sql.format(name, version, version) for name in (self.plain, self.native))
        if self.random.random() < 0.5:
            found = self._read_natively(native, dropped)
        else:
            found = collect(self.spark.sql(native).drop(*dropped))
        _assert_same("change feed", collect(self.spark.sql(plain).drop(*dropped)), found)

    def compare_iceberg_changes(self) -> None:
        """One read gives every step's changes. Iceberg has none for a table with delete files."""

        def changes(table: str) -> DataFrame:
            return self.spark.table(f"{table}.changes").drop("_commit_snapshot_id")

        if not self.has_delete_files:
            _assert_same("changelog", collect(changes(self.plain)), collect(changes(self.native)))


def check(spark: SparkSession, table_format: str, seed: int, steps: int) -> Counter[str]:
    """Asserts that the two tables agree after each command, and counts what ran where."""
    history = History(table_format, seed, table_format == "iceberg" or SPARK_MINOR_VERSION != "3.5")
    prefix = "iceberg.db." if table_format == "iceberg" else ""
    plain, native = (f"{prefix}history_{seed}_{side}" for side in ("off", "on"))
    tables = _Tables(spark, history, plain, native, random.Random(seed))
    counts: Counter[str] = Counter()
    commands = []
    try:
        with configured(spark, _SETTINGS | Mode.SPARK.settings):
            for command in history.commands(steps):
                commands.append(command)
                tables.apply(plain, command)
                with configured(spark, Mode.JIT.settings), report.recorded(spark) as operators:
                    tables.apply(native, command)
                counts[command.split()[0]] += 1
                counts.update(
                    f"{operator.kind}: {operator.reason or 'native'}"
                    for operator in operators
                    if "Write" in operator.name or "Data" in operator.name
                )
                # A table that was created without a query has nothing to compare yet.
                if not command.startswith("CREATE") or " AS SELECT " in command:
                    tables.compare_rows()
                    tables.compare_commits()
            if table_format == "iceberg":
                tables.compare_iceberg_changes()
    except Exception as failure:
        failure.add_note(f"seed {seed}, after:\n" + ";\n".join(commands))
        raise
    for table in (plain, native):
        spark.sql(f"DROP TABLE {table}")
    return counts

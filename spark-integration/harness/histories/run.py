"""Applies a history to two tables, with the plugin off and on, and compares them at each step."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from pyspark.sql import SparkSession

from bellows import report
from bellows.compare.locations import SPARK_MINOR_VERSION
from bellows.compare.rows import collect
from bellows.compare.session import Mode, configured
from harness import lakehouse
from harness.histories.equality_deletes import delete_keys
from harness.histories.history import EQUALITY_DELETE, TABLE, History

# Each scan gets one task. The two tables' files differ a little in size, and would otherwise be
# divided among tasks, and so rewritten, in different ways.
SETTINGS = {"spark.sql.files.minPartitionNum": "1"}

_ROW_ID_FIELD = 2147483540
_PHYSICAL_NAME = re.compile(r"col-[0-9a-f-]{36}")


@dataclass(frozen=True)
class _Table:
    spark: SparkSession
    name: str

    def query(self, sql: str) -> list[str]:
        return sorted(map(repr, collect(self.spark.sql(sql.replace(TABLE, self.name)))))

    def apply(self, command: str) -> None:
        if command.startswith(EQUALITY_DELETE):
            columns, condition = command.removeprefix(EQUALITY_DELETE).split(" WHERE ")
            delete_keys(self.spark, self.name, columns.split(","), condition)
        else:
            self.query(command)

    def delta_snapshot(self) -> Any:
        jvm, session = self.spark._jvm, self.spark._jsparkSession
        assert jvm
        identifier = session.sessionState().sqlParser().parseTableIdentifier(self.name)
        return jvm.org.apache.spark.sql.delta.DeltaLog.forTableWithSnapshot(
            session, identifier
        )._2()


def _delta_files(table: _Table) -> list[str]:
    """Returns each file's partition and statistics, with random physical names numbered."""
    files = table.delta_snapshot().allFiles().toJSON().collectAsList()
    entries = [json.loads(file) for file in files]
    schema = table.delta_snapshot().metadata().schemaString()
    numbers = {name: f"column {n}" for n, name in enumerate(_PHYSICAL_NAME.findall(schema))}
    texts = [json.dumps([entry["partitionValues"], entry.get("stats")]) for entry in entries]
    numbered = [
        _PHYSICAL_NAME.sub(lambda name: numbers.get(name[0], "dropped"), text) for text in texts
    ]
    return sorted(json.dumps(json.loads(text), sort_keys=True) for text in numbered)


def _delta_state(table: _Table, history: History) -> dict[str, Any]:
    last = table.spark.sql(f"DESCRIBE HISTORY {table.name} LIMIT 1").collect()[0]
    metrics = {
        key: value
        for key, value in last.operationMetrics.items()
        if "Rows" in key or "Files" in key
    }
    state: dict[str, Any] = {
        "version": last.version,
        "metrics": metrics,
        "files": _delta_files(table),
    }
    if (
        history.properties["delta.enableChangeDataFeed"] == "true"
        and "COLUMN" not in last.operation
    ):
        changes = f"table_changes('{table.name}', {last.version}, {last.version})"
        state["change feed"] = _read_both_ways(
            table.spark, f"SELECT * FROM {changes}", "_commit_timestamp"
        )
    return state


def _iceberg_state(table: _Table, history: History) -> dict[str, Any]:
    snapshots = f"SELECT summary FROM {table.name}.snapshots ORDER BY committed_at DESC LIMIT 1"
    summary: dict[str, str] = next(
        (row.summary for row in table.spark.sql(snapshots).collect()), {}
    )
    counts = ("records", "files", "deletes", "dvs", "count")
    maps = ("value_counts", "null_value_counts", "nan_value_counts", "lower_bounds", "upper_bounds")
    # Row ids follow the order in which a task lists its files, which Iceberg leaves open.
    kept = f"(id, value) -> id <> {_ROW_ID_FIELD} OR typeof(value) <> 'binary'"
    entries = ", ".join(f"array_sort(map_entries(map_filter({name}, {kept})))" for name in maps)
    files = table.spark.table(f"{table.name}.data_files")
    partition = "partition" if "partition" in files.columns else "NULL"
    columns = f"{partition}, spec_id, sort_order_id, record_count, {entries}"
    return {
        "metrics": {
            key: value for key, value in summary.items() if key.endswith(counts) or "rows" in key
        },
        "files": table.query(f"SELECT {columns} FROM {TABLE}.data_files"),
    }


def _read_both_ways(spark: SparkSession, sql: str, *dropped: str) -> list[str]:
    """Checks that the query reads its table natively, and returns Spark's rows."""
    reference = lakehouse.read_natively(spark, lambda: spark.sql(sql).drop(*dropped))
    return sorted(map(repr, reference.plain.rows))


def _metadata_columns(history: History) -> str:
    if history.format == "iceberg":
        has_lineage = history.properties["format-version"] == "3" and SPARK_MINOR_VERSION != "3.5"
        return "_file, _pos, _spec_id" + ", _row_id, _last_updated_sequence_number" * has_lineage
    tracks_rows = history.properties["delta.enableRowTracking"] == "true"
    return "_metadata.file_name" + ", _metadata.row_id, _metadata.row_commit_version" * tracks_rows


def _assert_same(what: str, wanted: object, found: object) -> None:
    """For two lists, the message has only the items that differ."""
    if isinstance(wanted, list) and isinstance(found, list):
        wanted, found = Counter(wanted) - Counter(found), Counter(found) - Counter(wanted)
    assert wanted == found, f"{what}:\nSpark has {wanted!s:.2500}\nBellows has {found!s:.2500}"


def check(spark: SparkSession, table_format: str, seed: int, steps: int) -> Counter[str]:
    """Asserts that the two tables agree after each command, and counts what ran where."""
    history = History(table_format, seed, table_format == "iceberg" or SPARK_MINOR_VERSION != "3.5")
    prefix = "iceberg.db." if table_format == "iceberg" else ""
    plain, native = (_Table(spark, f"{prefix}history_{seed}_{side}") for side in ("off", "on"))
    state_of = _delta_state if table_format == "delta" else _iceberg_state
    counts: Counter[str] = Counter()
    commands = []
    try:
        with configured(spark, SETTINGS | Mode.SPARK.settings):
            for command in history.commands(steps):
                commands.append(command)
                plain.apply(command)
                with configured(spark, Mode.JIT.settings), report.recorded(spark) as operators:
                    native.apply(command)
                counts[command.split()[0]] += 1
                counts.update(
                    f"{operator.kind}: {operator.reason or 'native'}"
                    for operator in operators
                    if "Write" in operator.name or "Data" in operator.name
                )
                rows = _read_both_ways(spark, f"SELECT * FROM {native.name}")
                _assert_same("rows", plain.query(f"SELECT * FROM {TABLE}"), rows)
                columns = f"*, {_metadata_columns(history)}"
                _read_both_ways(
                    spark, f"SELECT {columns} FROM {native.name} WHERE {history.condition()}"
                )
                wanted, found = (state_of(table, history) for table in (plain, native))
                for key in wanted:
                    _assert_same(key, wanted[key], found[key])
    except Exception as failure:
        failure.add_note(f"seed {seed}, after:\n" + ";\n".join(commands))
        raise
    for table in (plain, native):
        spark.sql(f"DROP TABLE {table.name}")
    return counts

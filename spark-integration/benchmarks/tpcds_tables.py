"""TPC-DS over Delta and Iceberg tables, whose data files are the `tpcds` suite's Parquet files."""

import hashlib
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.parquet

from bellows.compare import tpcds
from bellows.compare.locations import CACHE, create_once
from bellows.compare.session import data_files
from bellows.compare.suite import Catalog
from harness import applications, connectors


def _link(files: Path, into: Path) -> None:
    """Hard-links a table's files, so that all formats share them in the page cache."""
    for file in data_files(files):
        link = into / file.relative_to(files if files.is_dir() else files.parent)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.hardlink_to(file)


def _import_statements(table_format: str, name: str, files: Path, deletes: bool) -> list[str]:
    """Returns the statements that make a table of `files`, and perhaps delete 5% of its rows."""
    key = next((folder.name.split("=")[0] for folder in files.glob("*=*")), None)
    if table_format == "delta":
        table, deletes_rows_in_place = f"delta.`{files}`", "'delta.enableDeletionVectors' = true"
        partitions = f"PARTITIONED BY ({key} INT)" if key else ""
        statements = [f"CONVERT TO DELTA parquet.`{files}` {partitions}"]
    else:
        table, deletes_rows_in_place = f"iceberg.db.{name}", "'write.delete.mode' = 'merge-on-read'"
        partitions = f"PARTITIONED BY ({key})" if key else ""
        statements = [
            f"DROP TABLE IF EXISTS {table}",
            f"CREATE TABLE {table} {partitions} AS SELECT * FROM parquet.`{files}` LIMIT 0",
            f"CALL iceberg.system.add_files('db.{name}', '`parquet`.`{files}`')",
        ]
    if deletes and name in tpcds.FACT_TABLES:
        columns = ", ".join(pyarrow.parquet.read_schema(data_files(files)[0]).names[:3])
        statements += [
            f"ALTER TABLE {table} SET TBLPROPERTIES ({deletes_rows_in_place})",
            f"DELETE FROM {table} WHERE pmod(hash({columns}), 20) = 0",
        ]
    return statements


def _catalog(table_format: str, deletes: bool, tables: dict[str, Path]) -> Catalog:
    digest = hashlib.sha256(repr((deletes, tables)).encode()).hexdigest()[:12]
    home = CACHE / "data" / f"tpcds-{table_format}-{digest}"
    settings = connectors.delta() if table_format == "delta" else connectors.iceberg(home)

    def convert(marker: Path) -> None:
        statements = []
        for name, files in tables.items():
            _link(files, home / name)
            statements += _import_statements(table_format, name, home / name, deletes)
        quick = {"spark.driver.memory": "8g", "spark.databricks.delta.snapshotPartitions": "1"}
        with (
            tempfile.TemporaryDirectory() as scratch,
            applications.local(Path(scratch), settings | quick, is_long_run=True) as application,
        ):
            application.run(lambda spark: len([spark.sql(sql) for sql in statements]))
        marker.touch()

    # Iceberg's metadata has absolute paths, so the tables are made in place.
    create_once(home / "converted", convert)
    statements = [f"DROP VIEW {name}" for name in tables]
    if table_format == "delta":
        statements += [
            f"CREATE TABLE {name} USING delta LOCATION '{home / name}'" for name in tables
        ]
    else:
        statements.append("USE iceberg.db")
    return Catalog(settings, statements)


SUITES = [
    replace(
        tpcds.SUITE,
        name=f"tpcds-{table_format.lower()}{'-deletes' * deletes}",
        summary=f"TPC-DS on {table_format} tables{detail.replace('%', '%%')}",
        title=f"{tpcds.SUITE.title} on {table_format} tables{detail}",
        runs_on_duckdb=False,
        catalog=partial(_catalog, table_format.lower(), deletes),
    )
    for table_format in ("Delta", "Iceberg")
    for deletes, detail in ((False, ""), (True, ", with 5% of the fact rows deleted"))
    if connectors.has_connector(table_format.lower())
]

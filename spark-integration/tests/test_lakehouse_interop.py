"""Delta and Iceberg tables on an object store, and in other engines. All need `--thorough`."""

import subprocess
import sys
from collections import Counter

import pytest

from bellows.compare.locations import CACHE, SPARK_MINOR_VERSION, create_once
from harness import connectors, lakehouse
from harness.histories import run as histories
from harness.histories.equality_deletes import delete_keys
from harness.lakehouse import on_spark, write_natively

OTHER_READERS = ["deltalake==1.8.0", "pyiceberg[pyarrow,pyiceberg-core]==0.12.0"]
# Prints the table at the given path as each format's Python library reads it, with and without a
# filter that the files' statistics apply to.
READ = """
import sys
from pathlib import Path
from deltalake import DeltaTable
from pyiceberg.table import StaticTable

kind, home = sys.argv[1:]
if kind == "delta":
    tables = [DeltaTable(home).to_pyarrow_table(filters=f) for f in (None, [("id", ">", 2990)])]
else:
    latest = max(Path(home).glob("metadata/v*.metadata.json"))
    table = StaticTable.from_metadata(str(latest))
    tables = [table.scan(row_filter=f).to_arrow() for f in ("true", "id > 2990")]
for rows in tables:
    print(rows.sort_by("id").to_pylist())
"""
ROWS = """SELECT id, string(id % 3) AS part, nullif(id % 7, 0) / 4D AS ratio, md5(string(id)) AS s,
                 CAST(id / 8 AS DECIMAL(20, 3)) AS d, timestamp_seconds(id) AS at,
                 date_from_unix_date(int(id)) AS day, map('n', array(id, NULL)) AS m,
                 named_struct('a', int(id), 'b', id % 2 = 0) AS nest FROM range({}, {}, 1, 2)"""


@pytest.fixture(params=["delta", "iceberg"])
def table_format(request, thorough):
    if not thorough or not connectors.has_connector(request.param):
        pytest.skip("needs --thorough, and the format's connector")
    return request.param


def test_executors_change_tables_on_s3(table_format, tmp_path):
    if table_format == "delta" and SPARK_MINOR_VERSION != "4.2":
        pytest.skip("the S3A jar is for Spark 4.2's Hadoop")

    def work(spark):
        if table_format == "delta":
            connectors.create_bucket(spark, "lake")
            on_spark(spark, "CREATE DATABASE db LOCATION 's3a://lake/db'", "USE db")
        else:
            on_spark(spark, "CREATE NAMESPACE db")
        counts = sum((histories.check(spark, table_format, seed, 6) for seed in (1, 4)), Counter())
        assert counts["BellowsWriteFiles: native"] > 3
        write_natively(spark, "CREATE TABLE located AS SELECT id FROM range(0, 2, 1, 1)")
        if table_format == "iceberg":
            delete_keys(spark, "located", ["id"], "id = 0")
        else:
            spark.sql("DELETE FROM located WHERE id = 0")
        [(file,)] = lakehouse.read_natively(
            spark, "SELECT input_file_name() FROM located"
        ).plain.rows
        assert file.startswith("s3")

    cluster = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.executor.extraJavaOptions": connectors.NO_S3_CHECKSUMS,
        "spark.driver.extraJavaOptions": connectors.NO_S3_CHECKSUMS,
    }
    servers = connectors.s3 if table_format == "delta" else connectors.iceberg_rest_on_s3
    with servers() as store, lakehouse.application(table_format, tmp_path, store | cluster) as lake:
        lake.run(work)


def test_python_libraries_read_our_tables_as_they_read_sparks(table_format, tmp_path):
    def install(into):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(into)]
        subprocess.run([*pip, *OTHER_READERS], check=True)

    def work(spark):
        for table, run in (("ours", write_natively), ("sparks", on_spark)):
            run(spark, f"CREATE TABLE {table} PARTITIONED BY (part) AS {ROWS.format(0, 2000)}")
            run(spark, f"INSERT INTO {table} {ROWS.format(2000, 3000)}")
            run(spark, f"UPDATE {table} SET s = NULL WHERE id % 5 = 0")

    with lakehouse.application(table_format, tmp_path, {}) as lake:
        lake.run(work)
    libraries = create_once(CACHE / "readers" / "-".join(OTHER_READERS), install)
    ours, sparks = (
        subprocess.check_output(
            [sys.executable, "-S", "-c", READ, table_format, next(tmp_path.glob(f"**/{table}"))],
            env={"PYTHONPATH": str(libraries)},
            text=True,
        )
        for table in ("ours", "sparks")
    )
    assert ours == sparks
    assert [line.count("'id'") for line in ours.splitlines()] == [3000, 9]

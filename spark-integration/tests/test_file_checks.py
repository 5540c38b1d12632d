"""A native scan makes every integrity check that Spark makes, and reads one version of a file."""

import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bellows import report
from bellows.compare import balance, rows
from bellows.compare.session import configured
from harness import oracle, udfs

PLAIN_ENCODING = {"compression": "none", "use_dictionary": False}
CANNOT_READ = "FAILED_READ_FILE.NO_HINT"


def replace_bytes(file, old, new):
    """Replaces the last occurrence in the file of the 64-bit integers `old` with `new`."""
    old, new = (struct.pack(f"<{len(numbers)}q", *numbers) for numbers in (old, new))
    before, found, after = file.read_bytes().rpartition(old)
    assert found
    file.write_bytes(before + new + after)


@pytest.fixture
def damaged(spark, tmp_path):
    """A file with a Hadoop `.crc` checksum, in which one value of `n` has been corrupted."""
    options = {"compression": "none", "parquet.enable.dictionary": "false"}
    numbers = spark.range(0, 60000, 1, 1).selectExpr("id", "-id AS n")
    numbers.write.options(**options).parquet(str(tmp_path / "t"))
    (file,) = (tmp_path / "t").glob("*.parquet")
    replace_bytes(file, [-50000, -50001], [-50064, -50001])
    return file


def test_hadoop_checksums(spark, damaged):
    spark.read.parquet(str(damaged)).createTempView("t")
    oracle.check(spark, "SELECT sum(n) FROM t", raises=CANNOT_READ)
    # Spark reads the damaged page here, although none of its rows matches the join.
    oracle.check(spark, "SELECT sum(n) FROM t JOIN range(9) USING (id)", raises=CANNOT_READ)
    # Spark does not read the damaged page in these queries.
    oracle.check(spark, "SELECT sum(n) FROM t WHERE id < 9")
    (scan,) = (
        operator
        for operator in oracle.check(spark, "SELECT sum(id) FROM t")
        if operator.is_table_scan
    )
    assert scan.metrics["filesReadBySpark"] == 0


def test_page_checksums(spark, damaged):
    damaged.with_name(f".{damaged.name}.crc").unlink()
    sql = f"SELECT sum(n) FROM parquet.`{damaged}`"
    oracle.check(spark, sql)
    spark.conf.set("parquet.page.verify-checksum.enabled", "true")
    oracle.check(spark, sql, raises=CANNOT_READ)


@pytest.mark.parametrize(
    "switch", ["spark.sql.parquet.filterPushdown", "parquet.filter.stats.enabled"]
)
def test_wrong_statistics_can_be_switched_off(spark, tmp_path, switch):
    pq.write_table(pa.table({"id": range(1000, 2000)}), file := tmp_path / "t", **PLAIN_ENCODING)
    # The footer stores the maximum twice, in these two fields.
    for _ in ("max", "max_value"):
        replace_bytes(file, [1999], [1100])
    spark.read.parquet(str(file)).createTempView("t")
    assert spark.table("t").where("id >= 1500").count() == 0
    spark.conf.set(switch, "false")
    oracle.check(spark, "SELECT count(*) FROM t WHERE id >= 1500")
    oracle.check(spark, "SELECT count(*) FROM t JOIN range(1500, 1510) USING (id)")


@pytest.fixture
def stores(spark):
    """Lets Hadoop load the classes of `Stores.java`."""
    udfs.register(spark)
    loader = spark._jsparkSession.sharedState().jarClassLoader()
    spark._jsc.hadoopConfiguration().setClassLoader(loader)


def test_encrypted_columns(spark, tmp_path, stores):
    keys, path = {"parquet.crypto.factory.class": "Stores$Keys"}, str(tmp_path / "t")
    spark.range(99).selectExpr("id", "-id AS secret").write.options(**keys).parquet(path)
    oracle.check(spark, lambda: spark.read.options(**keys).parquet(path))
    oracle.check(spark, f"SELECT id FROM parquet.`{path}`")
    oracle.check(spark, f"SELECT secret FROM parquet.`{path}`", raises=CANNOT_READ)


@pytest.fixture
def watched(spark, tmp_path, stores):
    """The URI of the test's folder on `Stores.Watched`, which Bellows treats as remote."""
    spark.conf.set("fs.watched.impl", "Stores$Watched")
    spark.conf.set("spark.sql.files.minPartitionNum", "1")
    return f"watched://{tmp_path}"


def write_constant(file, value):
    with pq.ParquetWriter(file, pa.schema({"n": pa.int64()}), **PLAIN_ENCODING) as writer:
        for count in (1_000_000, 1_500_000):
            writer.write_table(pa.table({"n": pa.repeat(value, count)}), row_group_size=count)


def scan_while_changing(spark, uri, change):
    """Returns the distinct values that a scan outputs, calling `change` after the first batch."""

    def distinct(batches):
        for index, batch in enumerate(batches):
            if index == 0:
                change()
            yield pa.record_batch({"n": batch["n"].unique()})

    scanned = spark.read.parquet(uri).selectExpr("n * 3 AS n")
    return {row.n for row in scanned.mapInArrow(distinct, "n long").collect()}


def test_a_file_that_is_replaced_while_it_is_read(spark, tmp_path, watched):
    ones, twos = tmp_path / "ones", tmp_path / "twos"
    write_constant(ones, 1)
    write_constant(twos, 2)
    assert scan_while_changing(spark, f"{watched}/ones", lambda: twos.replace(ones)) == {3}


def test_a_file_that_is_deleted_while_it_is_read(spark, tmp_path, watched):
    write_constant(file := tmp_path / "ones", 1)
    with configured(spark, {"spark.sql.files.ignoreMissingFiles": "true"}):
        assert scan_while_changing(spark, f"{watched}/ones", file.unlink) == {3}
    write_constant(file, 1)
    with pytest.raises(rows.QUERY_ERRORS, match="FILE_NOT_EXIST"):
        scan_while_changing(spark, f"{watched}/ones", file.unlink)


def test_an_error_names_its_own_file(spark, tmp_path, watched):
    missing, broken = tmp_path / "missing", tmp_path / "broken"
    for file, count in (missing, 2000), (broken, 1000):
        pq.write_table(pa.table({"id": range(count)}), file, **PLAIN_ENCODING)
    broken.write_bytes(b"PAR1" + b"\xff" * 16 + broken.read_bytes()[20:])
    spark.conf.set("spark.sql.files.ignoreMissingFiles", "true")
    frame = spark.read.schema("id long").parquet(watched)
    missing.unlink()
    with pytest.raises(rows.QUERY_ERRORS, match=r"reading file watched:.*/broken"):
        frame.selectExpr("sum(id)").collect()


def test_input_metrics_count_each_row_once(spark, tmp_path):
    """One task reads one file natively, and falls back to Spark's reader for the other file."""
    for name, day in ("native", 1), ("old", -1):
        days = pa.repeat(day, 1000).cast(pa.int32()).cast(pa.date32())
        pq.write_table(pa.table({"day": days}), tmp_path / name)
    spark.conf.set("spark.sql.files.minPartitionNum", "1")
    spark.conf.set("spark.sql.parquet.datetimeRebaseModeInRead", "LEGACY")
    frame = spark.read.parquet(str(tmp_path)).selectExpr("max(day)")
    context = spark.sparkContext
    with balance.job_group(spark) as jobs:
        frame.collect()
    (scan,) = (operator for operator in report.operators(frame) if operator.is_table_scan)
    assert scan.metrics["filesReadBySpark"] == 1
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
    ids = {
        stage
        for job in tracker.getJobIdsForGroup(jobs)
        for stage in tracker.getJobInfo(job).stageIds
    }
    stages = [store.lastStageAttempt(stage) for stage in ids]
    assert sum(stage.inputRecords() for stage in stages) == 2000
    assert sum(stage.inputBytes() for stage in stages) > scan.metrics["bytesRead"]

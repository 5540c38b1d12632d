"""A native write produces files that any reader finds equivalent to Spark's own."""

import re
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from bellows import report
from bellows.compare import plans
from bellows.compare.rows import QUERY_ERRORS, collect, condition
from bellows.compare.session import Mode, configured, data_files
from harness import oracle

FLAT = {
    "flag": "id % 3 = 0",
    "tiny": "tinyint(id % 200 - 100)",
    "small": "smallint(-id % 30000)",
    "few": "int(id % 7)",
    "big": "xxhash64(id)",
    "single": "float(id / 7)",
    "odd": "double(element_at(array('NaN', '-0.0', '0.0', '-Infinity', '1.5'), int(id % 5 + 1)))",
    "cents": "CAST(id % 999 - 400.25 AS DECIMAL(7, 2))",
    "sums": "CAST(-id * 1234567.891 AS DECIMAL(18, 3))",
    "huge": "CAST(id - 9 AS DECIMAL(9, 0)) * 12345678901234567890.5",
    "word": "repeat('é', int(id % 11))",
    # This column outgrows dictionary encoding after the first pages.
    "drifting": "IF(id < 25000, string(id % 9), concat(sha2(string(id), 256), id))",
    "bytes": "unhex(hex(id * 255))",
    "day": "date_add(DATE '1901-01-01', int(id))",
    "at": "timestamp_micros(id * 98765432101 - 2000000000000001)",
    "local": "CAST(timestamp_micros(id * 7654321 - 99999999999) AS TIMESTAMP_NTZ)",
    "absent": "IF(id < 0, id, NULL)",
}
NESTED = {
    "list": "transform(slice(sequence(0, 4), 1, int(id % 5)), n -> nullif(n * id, 6))",
    "lists": "array(IF(id % 2 = 0, array(string(id), NULL), NULL), array())",
    "record": "named_struct('a', nullif(id % 4, 1), 'b', IF(id % 3 = 0, NULL, struct(id, 'x')))",
    "pairs": "IF(id % 5 = 0, map(), map(id, array(struct(nullif(id % 3, 0))), -1, NULL))",
}


def rows(columns, count=50_000, parts=1):
    """Returns a query with each column twice: as given, and with nulls added as `name_`."""
    required = [f"{value} AS {name}" for name, value in columns.items()]
    optional = [f"IF(id % 13 < 2, NULL, {value}) AS {name}_" for name, value in columns.items()]
    return f"SELECT id, {', '.join(required + optional)} FROM range(0, {count}, 1, {parts})"


def file_names(directory):
    """Returns the files' relative paths, without the UUID that differs between jobs."""
    relative = (str(file.relative_to(directory)) for file in data_files(directory))
    return [re.sub(r"\w{8}(-\w{4}){3}-\w{12}", "", name) for name in relative]


def write_with_both(spark, tmp_path, sql, layout="", reason=None):
    """Writes a table with each engine, and returns the pairs of Spark's and Bellows's files.

    Checks that the rows, file names and metrics agree. The write must be native, or, if `reason` is
    given, must fall back for that reason.
    """
    results = []
    for mode in (Mode.SPARK, Mode.JIT):
        location = tmp_path / mode.name
        with configured(spark, mode.settings):
            spark.sql(
                f"CREATE TABLE {mode.name} USING parquet {layout} LOCATION '{location}' AS {sql}"
            )
            with report.recorded(spark) as operators:
                again = spark.sql(f"INSERT OVERWRITE {mode.name} {sql}")
        with configured(spark, Mode.SPARK.settings):
            results.append(
                collect(spark.sql(f"SELECT sum(hash(string(struct(*)))) FROM {mode.name}"))
            )
        command = again._jdf.queryExecution().executedPlan().commandPhysicalPlan()
        while not command.nodeName().startswith("Execute"):
            (command,) = plans.children(command)
        counts = [command.metrics().apply(key).value() for key in ("numOutputRows", "numFiles")]
        results.append((file_names(location), counts))
    spark_rows, spark_files, bellows_rows, bellows_files = results
    assert bellows_rows == spark_rows
    assert bellows_files == spark_files
    (write,) = (operator for operator in operators if "WriteFiles" in operator.name)
    assert write.native if reason is None else reason in write.reason
    return list(zip(data_files(tmp_path / "SPARK"), data_files(tmp_path / "JIT"), strict=True))


def assert_equivalent(spark_file, bellows_file):
    """Asserts that PyArrow and DuckDB read the same rows, schema, metadata and statistics."""
    a, b = (
        pq.ParquetFile(path, page_checksum_verification=True) for path in (spark_file, bellows_file)
    )
    assert a.schema.equals(b.schema)
    assert a.metadata.metadata == b.metadata.metadata
    for name in a.schema_arrow.names:
        left, right = (file.read([name]).column(0) for file in (a, b))
        assert left.equals(right) or repr(left.to_pylist()) == repr(right.to_pylist()), name
    statistics = "path_in_schema, num_values, stats_min_value, stats_max_value, stats_null_count"
    for query in (
        "SELECT sum(hash(t)) FROM read_parquet(?, hive_partitioning = false) t",
        f"SELECT {statistics}, compression FROM parquet_metadata(?)",
    ):
        left, right = (
            duckdb.execute(query, [str(path)]).fetchall() for path in (spark_file, bellows_file)
        )
        assert left == right
    assert bellows_file.stat().st_size < 1.1 * spark_file.stat().st_size


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({}, marks=pytest.mark.smoke),
        {"spark.sql.parquet.writeLegacyFormat": "true", "parquet.enable.dictionary": "false"},
    ],
    ids=["default", "legacy"],
)
def test_every_type(spark, tmp_path, settings):
    with configured(spark, settings):
        (pair,) = write_with_both(spark, tmp_path, rows(FLAT | NESTED, 45_000))
    assert_equivalent(*pair)


@pytest.mark.parametrize(
    ("codec", "timestamps"),
    [
        ("none", "TIMESTAMP_MICROS"),
        ("gzip", "TIMESTAMP_MILLIS"),
        ("zstd", "INT96"),
        ("lz4_raw", "INT96"),
    ],
)
def test_codecs_and_timestamps(spark, tmp_path, codec, timestamps):
    spark.conf.set("spark.sql.parquet.outputTimestampType", timestamps)
    sql = rows({name: FLAT[name] for name in ("few", "word", "at", "local")}, 30_000)
    assert_equivalent(*write_with_both(spark, tmp_path, sql, f"OPTIONS (compression '{codec}')")[0])


def test_intervals_and_times(spark, tmp_path):
    spark.conf.set("spark.sql.timeType.enabled", "true")
    columns = {
        "months": "make_ym_interval(0, int(id - 9))",
        "span": "make_dt_interval(int(-id), 1, 2, 3.000004)",
        "clock": "make_time(int(id % 24), 1, 2.000003)",
    }
    assert_equivalent(*write_with_both(spark, tmp_path, rows(columns, 99))[0])


def test_native_statistics_do_not_make_spark_skip_matching_rows(spark, tmp_path):
    write_with_both(spark, tmp_path, rows(FLAT), "OPTIONS (parquet.page.row.count.limit 1000)")
    with configured(spark, Mode.SPARK.settings):
        for predicate in ("odd > 9", "id = 31234", "huge_ < 0", "drifting > 'ff'", "day_ IS NULL"):
            bellows_count, spark_count = (
                spark.table(name).where(predicate).count() for name in ("JIT", "SPARK")
            )
            assert bellows_count == spark_count > 0, predicate


def test_row_group_sizes_match_spark(spark, tmp_path):
    sql = rows({name: FLAT[name] for name in ("few", "big", "drifting")}, 150_000)
    (pair,) = write_with_both(spark, tmp_path, sql, "OPTIONS (parquet.block.size 4000000)")
    spark_metadata, bellows_metadata = (pq.read_metadata(path) for path in pair)
    assert bellows_metadata.num_row_groups == spark_metadata.num_row_groups > 3
    assert bellows_metadata.row_group(1).num_rows == pytest.approx(
        spark_metadata.row_group(1).num_rows, rel=0.05
    )


KEYED = "SELECT id, string(id % 99) AS s, elt(int(id % 4 + 1), 'a=/b', '', NULL, 'é') AS p"


@pytest.mark.parametrize(
    "layout",
    [
        "OPTIONS (maxRecordsPerFile 2500)",
        pytest.param("OPTIONS (maxRecordsPerFile 999) PARTITIONED BY (p)", marks=pytest.mark.smoke),
        "CLUSTERED BY (s) SORTED BY (id) INTO 3 BUCKETS",
        "PARTITIONED BY (p) CLUSTERED BY (s, id) INTO 2 BUCKETS",
    ],
)
@pytest.mark.parametrize("adaptive", ["true", "false"])
def test_each_row_is_in_the_same_file_as_in_spark(spark, tmp_path, layout, adaptive):
    spark.conf.set("spark.sql.adaptive.enabled", adaptive)
    for spark_file, bellows_file in write_with_both(
        spark, tmp_path, f"{KEYED} FROM range(0, 10000, 1, 2)", layout
    ):
        assert pq.ParquetFile(spark_file).read().equals(pq.ParquetFile(bellows_file).read())


@pytest.mark.parametrize("source", ["range(0)", "range(0, 9, 1, 3) WHERE id * id = 2"])
def test_no_rows_leave_one_file_with_the_schema(spark, tmp_path, source):
    (pair,) = write_with_both(spark, tmp_path, f"{KEYED} FROM {source}")
    assert pq.read_schema(pair[0]) == pq.read_schema(pair[1])


def test_field_ids(spark, tmp_path):
    frame = spark.range(9).selectExpr("id", "struct(id) AS record")
    frame.withMetadata("record", {"parquet.field.id": 7}).createTempView("t")
    (pair,) = write_with_both(spark, tmp_path, "SELECT /*+ COALESCE(1) */ * FROM t")
    ids = [pq.read_schema(path).field("record").metadata for path in pair]
    assert ids == [{b"PARQUET:field_id": b"7"}] * 2


def test_rows_from_spark_are_written_natively(spark, tmp_path):
    write_with_both(
        spark, tmp_path, "SELECT * FROM VALUES (1, array('a')), (NULL, NULL) t(n, list)"
    )


def test_save_modes(spark, tmp_path):
    def save(mode, first, **options):
        frame = spark.range(first, first + 2).selectExpr("id", "id AS p")
        frame.write.mode(mode).options(**options).partitionBy("p").parquet(str(tmp_path / "t"))
        return sorted(row.id for row in spark.read.parquet(str(tmp_path / "t")).collect())

    assert save("error", 0) == save("ignore", 5) == [0, 1]
    assert save("append", 1) == [0, 1, 1, 2]
    assert save("overwrite", 2, partitionOverwriteMode="dynamic") == [0, 1, 1, 2, 3]
    assert save("overwrite", 7) == [7, 8]
    with pytest.raises(Exception, match="PATH_ALREADY_EXISTS"):
        save("error", 0)


@pytest.mark.parametrize(
    ("settings", "layout", "reason"),
    [
        ({}, "OPTIONS (parquet.bloom.filter.enabled true)", "honours parquet.bloom.filter.enabled"),
        ({}, "OPTIONS (compression 'lz4')", "no native codec for LZ4"),
        ({"spark.sql.parquet.int96RebaseModeInWrite": "LEGACY"}, "", "InWrite is LEGACY"),
        ({"spark.sql.maxConcurrentOutputFileWriters": "9"}, "PARTITIONED BY (at_)", "unsorted"),
        ({"spark.bellows.excludedOperators": "WriteFiles"}, "", "names WriteFiles"),
    ],
)
def test_unsupported_options_fall_back_to_spark(spark, tmp_path, settings, layout, reason):
    with configured(spark, settings):
        write_with_both(spark, tmp_path, rows({"at": FLAT["at"]}, 5), layout, reason)


@pytest.mark.parametrize(
    "value",
    [
        "1 div (id - 15000)",
        pytest.param("array(date_sub(DATE '1600-01-01', int(id)))", marks=pytest.mark.smoke),
        "timestamp_seconds(-id * 200000)",
    ],
)
def test_a_failed_write_throws_as_in_spark_and_leaves_no_files(spark, tmp_path, value):
    spark.conf.set("spark.sql.ansi.enabled", "true")
    for kind in ("datetime", "int96"):
        spark.conf.set(f"spark.sql.parquet.{kind}RebaseModeInWrite", "EXCEPTION")
    conditions = []
    for mode in (Mode.SPARK, Mode.JIT):
        writer = spark.range(0, 20_000, 1, 1).selectExpr(f"{value} AS v").write
        with configured(spark, mode.settings), pytest.raises(QUERY_ERRORS) as failure:
            writer.option("maxRecordsPerFile", 1000).parquet(str(tmp_path / mode.name))
        conditions.append(condition(failure.value))
        assert [path for path in Path(tmp_path / mode.name).rglob("*") if path.is_file()] == []
    assert conditions[0] == conditions[1]


def test_a_native_scan_reads_a_native_write(spark):
    spark.sql(f"CREATE TABLE t USING parquet AS {rows(FLAT | NESTED, 3000)}")
    oracle.check(spark, "SELECT * FROM t WHERE few < 5", modes=[Mode.JIT])

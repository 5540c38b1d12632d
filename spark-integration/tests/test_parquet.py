"""Files from another writer, in each layout that it can make, and files that are damaged."""

import datetime
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import oracle, rows
from harness.session import Mode, configured

ROWS = 30_000


@pytest.fixture(scope="module")
def table():
    """Nulls are scattered in some stretches, absent from some and all of others."""
    dice = random.Random(1)
    epoch = datetime.datetime(1990, 1, 1, tzinfo=datetime.UTC)

    def column(value, kind):
        share = [0.04, 0, 1, 0.5, 0.04, 0]
        values = [None if dice.random() < share[n // 5000] else value(n) for n in range(ROWS)]
        return pa.array(values, kind)

    columns = {
        "id": pa.array(range(ROWS), pa.int64()),
        "flag": column(lambda n: n % 3 == 0, pa.bool_()),
        "tiny": column(lambda n: n % 256 - 128, pa.int8()),
        "few": column(lambda n: dice.randrange(100), pa.int32()),
        "many": column(lambda n: dice.getrandbits(64) - 2**63, pa.int64()),
        "real": column(lambda n: dice.random(), pa.float32()),
        "price": column(lambda n: Decimal(dice.randrange(-9999, 9999)) / 100, pa.decimal128(7, 2)),
        "wide": column(lambda n: Decimal(dice.getrandbits(90) - 2**89), pa.decimal128(30, 0)),
        "day": column(lambda n: epoch.date() + datetime.timedelta(n // 9), pa.date32()),
        "at": column(lambda n: epoch + datetime.timedelta(seconds=n), pa.timestamp("ms", "UTC")),
        "text": column(lambda n: f"{n // 7:05}" + "é" * (n % 11), pa.string()),
    }
    schema = pa.schema(pa.field(name, c.type, nullable=name != "id") for name, c in columns.items())
    return pa.table(columns, schema=schema)


def write(spark, table, path, **options):
    small = {"row_group_size": 11_000, "data_page_size": 3000, "write_batch_size": 333}
    pq.write_table(table, path, **{**small, **options})
    spark.read.parquet(str(path)).createOrReplaceTempView("t")


def scan_metrics(spark, sql):
    operators = oracle.check(spark, sql, modes=[Mode.JIT])
    return next(operator.metrics for operator in operators if operator.is_table_scan)


def digest(condition):
    return f"SELECT count(*), sum(hash(*)), sum(id) FROM t WHERE {condition}"


LAYOUTS = {
    "dictionary": {},
    "plain": {"use_dictionary": False, "compression": "none"},
    "dictionary_overflows": {"dictionary_pagesize_limit": 5000, "compression": "zstd"},
    "second_page_version": {"data_page_version": "2.0", "compression": "gzip"},
    "indexed": {"write_page_index": True, "store_decimal_as_integer": True, "compression": "lz4"},
    "int96": {"use_deprecated_int96_timestamps": True},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(spark, table, tmp_path, layout):
    write(spark, table, tmp_path / "t.parquet", **LAYOUTS[layout])
    spark.conf.set("spark.sql.files.maxPartitionBytes", "400k")
    for condition in [
        "true",
        "few = 7",
        "few < 40 AND price > 0 AND flag",
        "text IS NULL OR text BETWEEN '01000' AND '03000é'",
        "day > DATE '1997-01-01' AND at < TIMESTAMP '1990-01-01 08:00:00' AND wide > many",
    ]:
        assert scan_metrics(spark, digest(condition))["filesReadBySpark"] == 0


def test_an_encoding_without_a_native_decoder_is_read_by_spark(spark, table, tmp_path):
    encodings = {"use_dictionary": False, "column_encoding": {"many": "DELTA_BINARY_PACKED"}}
    write(spark, table, tmp_path / "t.parquet", **encodings)
    assert scan_metrics(spark, digest("few = 7"))["filesReadBySpark"] == 1
    assert scan_metrics(spark, "SELECT sum(few) FROM t")["filesReadBySpark"] == 0


def test_statistics_skip_row_groups_and_pages(spark, table, tmp_path):
    sql = "SELECT sum(hash(id, many)) FROM t WHERE id BETWEEN 21000 AND 21010"
    read = {}
    for indexed in (False, True):
        write(spark, table, tmp_path / f"{indexed}", write_page_index=indexed, use_dictionary=False)
        metrics = scan_metrics(spark, sql)
        assert (metrics["rowGroupsSkipped"], metrics["numOutputRows"]) == (2, 11)
        read[indexed] = metrics["bytesRead"]
    assert read[True] < read[False]


def test_a_join_s_keys_filter_the_scan(spark, table, tmp_path):
    write(spark, table, tmp_path / "t.parquet")
    sql = "SELECT /*+ BROADCAST(r) */ sum(few) FROM t JOIN range(0, 9000, 100) r USING (id)"
    metrics = scan_metrics(spark, sql)
    assert (metrics["rowGroupsSkipped"], metrics["numOutputRows"]) == (2, 90)


def test_a_file_is_read_through_hadoop(spark, table, tmp_path):
    write(spark, table, tmp_path / "t.parquet")
    mount = {"fs.viewfs.mounttable.files.link./data": tmp_path.as_uri()}
    with configured(spark, mount):
        spark.read.parquet("viewfs://files/data/t.parquet").createOrReplaceTempView("t")
        metrics = scan_metrics(spark, digest("few = 7"))
    assert metrics["filesReadBySpark"] == 0 and metrics["bytesRead"] > 0


def footer_start(file):
    return len(file) - 8 - int.from_bytes(file[-8:-4], "little")


@pytest.mark.parametrize("damage", ["deleted", "footer", "page"])
def test_a_damaged_file_fails_as_in_spark(spark, table, tmp_path, damage):
    write(spark, table, path := tmp_path / "t.parquet")
    whole = path.read_bytes()
    path.unlink()
    if damage != "deleted":
        start = footer_start(whole) if damage == "footer" else 4
        path.write_bytes(whole[:start] + b"\xff" * 300 + whole[start + 300 :])
    conditions = set()
    for mode in (Mode.SPARK, Mode.JIT):
        with configured(spark, mode.settings), pytest.raises(rows.QUERY_ERRORS) as error:
            spark.sql(digest("true")).collect()
        assert "t.parquet" in rows.describe(error.value)
        conditions.add(rows.condition(error.value))
    assert len(conditions) == 1


def test_no_damage_to_pages_causes_a_panic(spark, table, tmp_path):
    path = tmp_path / "t.parquet"
    write(spark, table.slice(4900, 200), path, compression="none", write_page_index=True)
    whole, dice, failures = path.read_bytes(), random.Random(2), 0
    for _ in range(40):
        damaged = bytearray(whole)
        for _ in range(6):
            damaged[dice.randrange(4, footer_start(whole))] = dice.choice([0, 0x7F, 0x80, 0xFF])
        path.write_bytes(damaged)
        try:
            spark.sql("SELECT max(hash(*)) FROM t WHERE id > 0").collect()
        except rows.QUERY_ERRORS as error:
            assert rows.condition(error) == "FAILED_READ_FILE.NO_HINT", rows.describe(error)
            failures += 1
    assert failures > 5

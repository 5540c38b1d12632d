"""Micro-batches run natively around Spark's stateful operators, on Spark's own checkpoints."""

import json

import pytest
from pyspark.sql import functions as F

from bellows.compare.session import Mode, configured

SCHEMA = "id long, k int, at timestamp, amount decimal(9, 2), word string"
BATCH_ROWS = 300


def add_input(folder, batch):
    """Each batch's times are ten minutes after the last one's, and some of its ids repeat."""
    folder.mkdir(exist_ok=True)
    rows = (
        {
            "id": batch * 250 + n,
            "k": n % 7 or None,
            "at": f"2024-01-01T00:{batch}{n % 10}:00Z",
            "amount": n / 4,
            "word": f"the word numbered {n % 11}",
        }
        for n in range(BATCH_ROWS)
    )
    (folder / f"{batch}.json").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def watermarked(events):
    return events.withWatermark("at", "1 minute")


def empty_table(events):
    return events.sparkSession.range(9).where("id % 2 = 5").selectExpr("int(id) AS k")


QUERIES = {
    "stateless": lambda events: events.where("k > 2").selectExpr(
        "id * 2 AS id", "upper(word) AS w"
    ),
    "static join": lambda events: events.join(
        events.sparkSession.range(5).selectExpr("int(id) AS k", "-id AS minus"), "k"
    ),
    "windows": lambda events: (
        watermarked(events)
        .groupBy(F.window("at", "20 minutes"), "k")
        .agg(F.sum("amount").alias("total"), F.max("word").alias("word"), F.avg("id").alias("mean"))
    ),
    "sessions": lambda events: (
        watermarked(events)
        .where("k = 3 AND id % 10 < 4")
        .groupBy(F.session_window("at", "2 minutes"), "word")
        .count()
    ),
    "duplicates": lambda events: events.dropDuplicates(["id"]).selectExpr("id", "id % 3 AS rest"),
    "stream join": lambda events: (
        events.where("k = 1")
        .select("id", "word")
        .join(events.selectExpr("id - 50 AS id", "k"), "id")
    ),
    "state under an empty join": lambda events: events.dropDuplicates(["k"]).join(
        F.broadcast(empty_table(events)), "k"
    ),
}


def run_batches(spark, folder, query, modes):
    """Runs one batch in each mode, on one checkpoint. Returns the output, progress and plans."""
    folder.mkdir()
    progress, plans = [], []
    for batch, mode in enumerate(modes):
        add_input(folder / "in", batch)
        with configured(spark, mode.settings):
            events = spark.readStream.schema(SCHEMA).json(str(folder / "in"))
            writer = query(events).writeStream.option("checkpointLocation", str(folder / "state"))
            stream = writer.trigger(availableNow=True).start(str(folder / "out"))
            stream.awaitTermination()
        plans.append(stream._jsq.explainInternal(False))
        for report in stream._jsq.recentProgress():
            parsed = json.loads(report.json())
            states = [operator["numRowsTotal"] for operator in parsed["stateOperators"]]
            progress.append((states, parsed.get("eventTime", {}).get("watermark")))
    with configured(spark, Mode.SPARK.settings):
        rows = sorted(spark.read.parquet(str(folder / "out")).collect(), key=repr)
    return rows, progress, plans


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.smoke] * (name == "windows")) for name in QUERIES],
)
def test_the_plugin_can_be_switched_between_batches(spark, tmp_path, name):
    spark.conf.set("spark.sql.shuffle.partitions", "2")
    modes = [Mode.JIT, Mode.JIT, Mode.SPARK, Mode.JIT]
    *expected, _ = run_batches(spark, tmp_path / "spark", QUERIES[name], [Mode.SPARK] * len(modes))
    *actual, plans = run_batches(spark, tmp_path / "mixed", QUERIES[name], modes)
    assert actual == expected
    assert expected[0] or "empty" in name
    assert ["Bellows" in plan for plan in plans] == [mode is Mode.JIT for mode in modes]


def test_progress_counts_the_input_rows(spark, tmp_path):
    add_input(tmp_path / "in", 0)
    events = spark.readStream.schema(SCHEMA).json(str(tmp_path / "in"))
    writer = events.selectExpr("id + 1").writeStream.format("noop").trigger(availableNow=True)
    stream = writer.option("checkpointLocation", str(tmp_path / "state")).start()
    stream.awaitTermination()
    assert "BellowsScan" in stream._jsq.explainInternal(False)
    assert stream._jsq.lastProgress().numInputRows() == BATCH_ROWS


def test_a_continuous_stream_stays_on_spark(spark, tmp_path):
    rates = spark.readStream.format("rate").option("numPartitions", 1).load()
    writer = rates.selectExpr("regexp_extract(string(value), '(\\\\d)') AS digit").writeStream
    writer = writer.format("memory").queryName("digits").trigger(continuous="200 milliseconds")
    stream = writer.option("checkpointLocation", str(tmp_path)).start()
    try:
        for _ in range(150):
            if stream.awaitTermination(0.2) or spark.table("digits").count():
                break
        assert spark.table("digits").count() > 0
        assert "Bellows" not in stream._jsq.explainInternal(False)
    finally:
        stream.stop()

"""Reads one seed's table with the plugin off and on, and compares the rows in order."""

import shutil
from collections import Counter
from pathlib import Path
from random import Random

from pyspark.sql import DataFrame, SparkSession

from bellows import report
from bellows.compare import rows
from bellows.compare.session import Mode, configured
from harness.text_files.files import CORRUPT_COLUMN, FILES_PER_TABLE, Table, write_table


def _query(spark: SparkSession, table: Table, folder: Path, seed: int) -> DataFrame:
    """Reads some columns, so that Spark prunes the others, and perhaps pushes a filter down."""
    rng = Random(seed)
    schema = ", ".join(f"{name} {kind}" for name, kind in table.columns.items())
    frame = spark.read.schema(schema).options(**table.options).load(str(folder), table.format)
    names = list(table.columns)
    chosen = rng.sample(names, rng.choice([len(names), rng.randint(0, len(names))]))
    if chosen == [CORRUPT_COLUMN]:
        chosen = names
    if rng.random() < 0.25:
        frame = frame.where(f"{names[0]} IS {rng.choice(['', 'NOT'])} NULL")
    return frame.select("_metadata.file_name", *chosen)


def _outcome(frame: DataFrame) -> list[str]:
    """The rows as text, which tells -0.0 from 0.0 and equates NaNs, or else the error."""
    exact = [f"hex({name})" if kind == "string" else name for name, kind in frame.dtypes[1:]]
    try:
        return [repr(row) for row in rows.collect(frame.selectExpr("file_name", *exact))]
    except rows.QUERY_ERRORS as error:
        return [f"raises {rows.condition(error)}"]


def check(spark: SparkSession, seed: int, scratch: Path, counts: Counter[str]) -> str | None:
    """Returns a description of the first difference, if there is one."""
    rng, folder = Random(seed), scratch / str(seed)
    table = write_table(rng, folder)
    settings = {
        "spark.sql.files.maxPartitionBytes": rng.choice(["128m"] * 9 + ["1999"]),
        "spark.sql.files.openCostInBytes": "0",
        "spark.sql.csv.parser.columnPruning.enabled": str(rng.random() < 0.8).lower(),
    }
    with configured(spark, settings | Mode.SPARK.settings):
        expected = _outcome(_query(spark, table, folder, seed))
    with configured(spark, settings | Mode.JIT.settings), report.recorded(spark) as operators:
        actual = _outcome(_query(spark, table, folder, seed))
    if actual != expected:
        pairs = zip([*expected, "no row"], [*actual, "no row"], strict=False)
        ours, theirs = next((found, wanted) for wanted, found in pairs if found != wanted)
        return f"seed {seed}, {table}, in {folder}:\nSpark:   {theirs}\nBellows: {ours}"
    shutil.rmtree(folder)
    scans = [operator for operator in operators if operator.kind == "BellowsScan"]
    if expected and expected[0].startswith("raises"):
        counts[f"tables on which Spark {expected[0]}"] += 1
    elif scans:
        counts[f"{table.format} files read natively"] += FILES_PER_TABLE
        counts["rows"] += int(scans[0].metrics["numOutputRows"])
        counts["records parsed by Spark"] += int(scans[0].metrics["recordsParsedBySpark"])
    else:
        counts["tables left to Spark"] += 1
    return None

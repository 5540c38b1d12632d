"""Describes a table's latest commit, without the names and times that differ between runs."""

import json
import re
from contextlib import closing
from typing import Any

from pyspark.sql import SparkSession

from bellows.compare.rows import collect

_ROW_ID_FIELD = 2147483540
_PHYSICAL_NAME = re.compile(r"col-[0-9a-f-]{36}")


def _delta_log(spark: SparkSession, name: str) -> list[list[tuple[str, dict[str, Any]]]]:
    """Returns each commit's actions. They are read through Hadoop, as they may be on S3."""
    jvm: Any = spark._jvm
    hadoop_path, read = jvm.org.apache.hadoop.fs.Path, jvm.org.apache.commons.io.IOUtils.toString
    database = spark.catalog.getDatabase(spark.catalog.currentDatabase()).locationUri
    pattern = hadoop_path(f"{database}/{name}/_delta_log/{'[0-9]' * 20}.json")
    files = pattern.getFileSystem(spark._jsc.hadoopConfiguration())
    log = []
    # Hadoop sorts the matches by name.
    for commit in files.globStatus(pattern):
        with closing(files.open(commit.getPath())) as stream:
            lines = read(stream, "UTF-8").splitlines()
        log.append([action for line in lines for action in json.loads(line).items()])
    return log


def delta(spark: SparkSession, name: str) -> dict[str, Any]:
    """Returns the version, operation, metrics and file actions of the log's last entry."""
    log = _delta_log(spark, name)
    schemas = [body["schemaString"] for entry in log for kind, body in entry if kind == "metaData"]
    # Physical column names are random, so they are numbered in order of appearance.
    physical_names = list(dict.fromkeys(_PHYSICAL_NAME.findall("".join(schemas))))

    def described(kind: str, file: dict[str, Any]) -> str:
        deleted_rows = file.get("deletionVector", {}).get("cardinality")
        statistics = json.loads(file.get("stats") or "null")
        facts = [kind, file.get("partitionValues"), file["dataChange"], deleted_rows, statistics]
        text = _PHYSICAL_NAME.sub(
            lambda name: f"column {physical_names.index(name[0])}", json.dumps(facts)
        )
        return json.dumps(json.loads(text), sort_keys=True)

    info = dict(log[-1])["commitInfo"]
    metrics = info.get("operationMetrics", {})
    return {
        "version": len(log) - 1,
        "operation": info["operation"],
        "metrics": {key: count for key, count in metrics.items() if re.search("Rows|Files", key)},
        "files": [described(*action) for action in log[-1] if "path" in action[1]],
    }


def iceberg(spark: SparkSession, name: str) -> dict[str, Any]:
    """Returns the last snapshot's counts, and the statistics of every data file."""
    jvm: Any = spark._jvm
    library = jvm.org.apache.iceberg
    table = library.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, name)
    metadata = json.loads(library.TableMetadataParser.toJson(table.operations().refresh()))
    summaries = {each["snapshot-id"]: each["summary"] for each in metadata["snapshots"]}
    summary = summaries[metadata["current-snapshot-id"]] if summaries else {}
    counts = ("records", "files", "deletes", "dvs", "count")
    maps = ("value_counts", "null_value_counts", "nan_value_counts", "lower_bounds", "upper_bounds")
    is_partitioned = any(spec["fields"] for spec in metadata["partition-specs"])
    columns = ["partition" if is_partitioned else "NULL", "spec_id, sort_order_id, record_count"]
    files = collect(spark.sql(f"SELECT {', '.join([*maps, *columns])} FROM {name}.data_files"))

    def described(file: tuple[Any, ...]) -> str:
        # The bounds of row ids follow the order of a task's files, which Iceberg leaves open.
        entries = [
            sorted(
                entry
                for entry in (by_id or {}).items()
                if entry[0] != _ROW_ID_FIELD or "bounds" not in kind
            )
            for kind, by_id in zip(maps, file, strict=False)
        ]
        return repr([*entries, *file[len(maps) :]])

    return {
        "metrics": {key: n for key, n in summary.items() if key.endswith(counts) or "rows" in key},
        "files": list(map(described, files)),
    }

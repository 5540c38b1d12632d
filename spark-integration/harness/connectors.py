"""Fetches table formats and an S3 server from Maven, and gives Spark's settings for each."""

import hashlib
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bellows.compare.locations import CACHE, JAR, SPARK_MINOR_VERSION, create_once

_POM = Path(__file__).with_name("connectors.xml")
_IDENTITY, _SECRET = "bellows", "not-a-secret"


# For each table format, its connector's artifact and release for each Spark version that has one.
_TABLE_FORMATS = {
    "delta": {
        "3.5": ("delta-spark_2.12", "3.3.3"),
        **{spark: (f"delta-spark_{spark}_2.13", "4.4.1") for spark in ("4.0", "4.1", "4.2")},
    },
    "iceberg": {
        spark: (f"iceberg-spark-runtime-{spark}_{scala}", "1.12.0")
        for spark, scala in (("3.5", "2.12"), ("4.0", "2.13"), ("4.1", "2.13"))
    },
}


def has_connector(table_format: str) -> bool:
    """Returns whether the format has a connector for this version of Spark."""
    return SPARK_MINOR_VERSION in _TABLE_FORMATS[table_format]


def jars(profile: str) -> list[str]:
    """Returns the jars of one profile of `connectors.xml`, fetching them on first use."""
    options = [f"-P{profile}", "-DincludeScope=runtime"]
    if profile in _TABLE_FORMATS:
        artifact, release = _TABLE_FORMATS[profile][SPARK_MINOR_VERSION]
        options += [f"-Dartifact={artifact}", f"-Drelease={release}"]

    def fetch(into: Path) -> None:
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        command = ["mvn", "--batch-mode", "--quiet", "-f", str(_POM), goal, *options]
        subprocess.run([*command, f"-DoutputDirectory={into}"], check=True)

    digest = hashlib.sha256(_POM.read_bytes() + str(options).encode()).hexdigest()[:12]
    return sorted(
        map(str, create_once(CACHE / "connectors" / f"{profile}-{digest}", fetch).iterdir())
    )


def _with_jars(profile: str) -> dict[str, str]:
    return {"spark.jars": ",".join([str(JAR), *jars(profile)])}


def combined(*settings: dict[str, str]) -> dict[str, str]:
    """Merges the settings of several connectors, and joins their lists of jars and extensions."""
    merged = {key: value for part in settings for key, value in part.items()}
    for key in ("spark.jars", "spark.sql.extensions"):
        items = [item for part in settings if key in part for item in part[key].split(",")]
        merged[key] = ",".join(dict.fromkeys(items))
    return merged


def iceberg(warehouse: Path | str) -> dict[str, str]:
    """Returns the settings for an Iceberg catalogue named `iceberg`."""
    return _with_jars("iceberg") | {
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.iceberg.type": "hadoop",
        "spark.sql.catalog.iceberg.warehouse": str(warehouse),
    }


def avro() -> dict[str, str]:
    """Returns the settings that add spark-avro. Needs Spark 4.2."""
    return {"spark.driver.extraClassPath": ":".join(jars("avro"))}


def delta() -> dict[str, str]:
    """Returns the settings that add Delta Lake."""
    return _with_jars("delta") | {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    }


@contextmanager
def s3() -> Iterator[dict[str, str]]:
    """Runs an empty in-memory S3 server on loopback, and yields the settings that connect to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    endpoint = f"http://{host}:{port}"
    properties = {
        "s3proxy.endpoint": endpoint,
        "s3proxy.authorization": "aws-v2-or-v4",
        "s3proxy.identity": _IDENTITY,
        "s3proxy.credential": _SECRET,
        "s3proxy.ignore-unknown-headers": "true",
        "jclouds.provider": "transient",
        "jclouds.identity": _IDENTITY,
        "jclouds.credential": _SECRET,
    }
    client = {
        "endpoint": endpoint,
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": _IDENTITY,
        "secret.key": _SECRET,
        "retry.limit": "1",
    }
    settings = _with_jars("s3a") | {f"spark.hadoop.fs.s3a.{k}": v for k, v in client.items()}
    with tempfile.NamedTemporaryFile("w") as file:
        print(*(f"{key}={value}" for key, value in properties.items()), sep="\n", file=file)
        file.flush()
        command = [
            "java",
            "-Xmx2g",
            "-DLOG_LEVEL=warn",
            "-cp",
            ":".join(jars("s3-server")),
            "org.gaul.s3proxy.Main",
        ]
        with subprocess.Popen([*command, "--properties", file.name]) as server:
            try:
                while not _is_listening(host, port):
                    if server.poll() is not None:
                        raise OSError(f"the S3 server ended with status {server.returncode}")
                    time.sleep(0.1)
                yield settings
            finally:
                server.kill()


def _is_listening(host: str, port: int) -> bool:
    with socket.socket() as attempt:
        return attempt.connect_ex((host, port)) == 0

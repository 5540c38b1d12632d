"""Runs a real YARN and HDFS on loopback. Only Spark 4.2 has the matching Hadoop version."""

import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pyspark

from harness import connectors, resources

_HOST = "127.0.0.1"
_SPARK_JARS = Path(pyspark.__file__).parent / "jars"

_ADDRESSES = [
    *(
        f"resourcemanager.{name}address"
        for name in ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")
    ),
    *(f"nodemanager.{name}address" for name in ("", "localizer.", "webapp.")),
]


@dataclass(frozen=True)
class Cluster:
    directory: Path
    hdfs: str

    @property
    def environment(self) -> dict[str, str]:
        """The environment variables with which spark-submit finds the cluster."""
        return {"HADOOP_CONF_DIR": str(self.directory / "conf")}

    def settings(self, cores: int, memory: str) -> dict[str, str]:
        """Returns the settings for an application with one executor of this size."""
        return {
            "spark.master": "yarn",
            "spark.driver.host": _HOST,
            "spark.hadoop.fs.defaultFS": self.hdfs,
            "spark.yarn.jars": f"local:{_SPARK_JARS}/*",
            "spark.executor.instances": "1",
            "spark.executor.cores": str(cores),
            "spark.executor.memory": memory,
        }

    @property
    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")


def executor_pid(application_id: str) -> int:
    """Returns the process id of the application's only executor."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_text().split("\0")
            if application_id in words and "--executor-id" in words:
                return int(process.name)
    raise LookupError(f"{application_id} has no executor")


def _free_addresses(count: int) -> list[str]:
    with ExitStack() as probes:
        sockets = [probes.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        return [f"{_HOST}:{probe.getsockname()[1]}" for probe in sockets]


def _write_settings(file: Path, settings: Mapping[str, str]) -> None:
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = value
    ElementTree.ElementTree(root).write(file)


@contextmanager
def cluster(directory: Path, checks_memory: bool = True) -> Iterator[Cluster]:
    """Runs a cluster. With `checks_memory`, YARN kills a container that exceeds its memory."""
    yarn = dict(zip(_ADDRESSES, _free_addresses(len(_ADDRESSES)), strict=True)) | {
        "resourcemanager.hostname": _HOST,
        "nodemanager.hostname": _HOST,
        "nodemanager.local-dirs": str(directory / "local"),
        "nodemanager.log-dirs": str(directory / "logs"),
        "nodemanager.resource.memory-mb": "16384",
        "nodemanager.pmem-check-enabled": str(checks_memory).lower(),
        # If this is on, the node manager leaves the memory check to cgroups, even if there are
        # none.
        "nodemanager.resource.memory.enforced": "false",
        "nodemanager.vmem-check-enabled": "false",
        "nodemanager.container-monitor.interval-ms": "500",
        "nodemanager.disk-health-checker.enable": "false",
        "resourcemanager.nodemanagers.heartbeat-interval-ms": "200",
        # By default YARN rounds a request up to whole GiB, which would give the container spare
        # memory.
        "scheduler.minimum-allocation-mb": "1",
        "scheduler.maximum-allocation-mb": "16384",
        "scheduler.capacity.root.queues": "default",
        "scheduler.capacity.root.default.capacity": "100",
    }
    (conf := directory / "conf").mkdir(parents=True)
    _write_settings(conf / "yarn-site.xml", {f"yarn.{key}": value for key, value in yarn.items()})
    classes = ":".join([str(conf), *connectors.jars("yarn"), f"{_SPARK_JARS}/*"])
    options = [
        "-Xmx1g",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
    ]
    logging = ["-Dlog4j2.level=WARN"]
    command = [
        "java",
        *options,
        *logging,
        "-cp",
        classes,
        str(Path(__file__).with_name("Cluster.java")),
        str(directory),
    ]
    # Cluster.java writes the HDFS address here once it is up, and exits when its stdin is closed.
    address = directory / "address"
    with (
        (directory / "log").open("wb") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd=directory
        ) as daemons,
    ):
        try:
            resources.wait_until(lambda: address.exists() or daemons.poll() is not None)
        except TimeoutError:
            daemons.kill()
        if not address.exists():
            raise OSError(f"the cluster did not start:\n{(directory / 'log').read_text()[-4000:]}")
        yield Cluster(directory, address.read_text())

"""Queries on real executors on loopback recover from failures, and give Spark's answer."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from bellows import report
from bellows.compare import plans, rows, session
from bellows.compare.session import Mode, configured
from harness import applications, oracle, resources, udfs

COUNT = 200_000
NO_AQE = {"spark.sql.adaptive.enabled": "false"}
JOIN = f"""SELECT /*+ MERGE(b) */ a.id % 10, sum(b.id), max(md5(string(a.id)))
           FROM range({COUNT}) a JOIN range(0, {COUNT}, 3) b USING (id)
           JOIN range(0, {COUNT}, 2) c USING (id) GROUP BY 1"""
# A wrapper for `java` that gives each executor its own loopback address as its host name.
JAVA_ON_ITS_OWN_HOST = """#!/usr/bin/env bash
for word; do
  [[ $last == --executor-id ]] && id=$word
  [[ $last == --hostname ]] && word=127.0.0.$((id + 2))
  words+=("$word") last=$word
done
exec {java} "${{words[@]}}"
"""


def shuffled_ids(spark, partitioning, fault="none"):
    """Returns every id below `COUNT` once, after a shuffle with the given partitioning.

    `fault` is passed to the `faulty` UDF, which runs in a task that reads that shuffle.
    """
    udfs.register(spark)
    ids = spark.range(0, COUNT, 1, 6).repartition(5, "id").selectExpr("id + 0 AS id")
    ids = {
        "hash": ids.selectExpr("id", "id % 999 AS k").repartition(6, "k"),
        "round_robin": ids.repartition(6),
        "range": ids.selectExpr("id", "hash(id) AS k").repartitionByRange(6, "k"),
    }[partitioning]
    value = "id" if fault == "none" else f"faulty(id, '{fault}')"
    return ids.selectExpr(f"{value} AS id").repartition(3).selectExpr("id")


def check_ids(frame):
    assert sorted(row[0] for row in rows.collect(frame)) == list(range(COUNT))
    assert all(operator.native for operator in report.operators(frame))


def failed_tasks(spark):
    """Returns the status and error of each task of the latest job that did not succeed."""
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    store, reasons = context.statusStore(), []
    job = store.jobsList(None).head()
    for stage in plans.to_list(job.stageIds()):
        for task in plans.to_list(store.taskList(stage, 0, 99)):
            if task.status() != "SUCCESS":
                reasons.append(f"{task.status()} {task.errorMessage()}")
    return " ".join(reasons)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = NO_AQE | {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.memory.offHeap.enabled": "true",
        "spark.memory.offHeap.size": "256m",
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        # Without compression, only the blocks' own checksums can detect corruption.
        "spark.shuffle.compress": "false",
    }
    with applications.local(tmp_path_factory.mktemp("cluster"), settings) as cluster:
        yield cluster


@pytest.mark.parametrize(
    ("partitioning", "fault", "failure_text"),
    [
        ("hash", "throw", "the fault"),
        ("round_robin", "halt", "ExecutorLost"),
        ("range", "halt", "ExecutorLost"),
    ],
)
def test_a_failed_task_or_executor(cluster, partitioning, fault, failure_text):
    @cluster.run
    def _(spark):
        check_ids(shuffled_ids(spark, partitioning, fault))
        assert failure_text in failed_tasks(spark)


@pytest.mark.parametrize("fault", ["throw", "halt"])
def test_a_retried_write_has_each_row_once(cluster, tmp_path, fault):
    @cluster.run
    def _(spark):
        udfs.register(spark)
        frame = spark.range(0, 40_000, 1, 4).selectExpr(f"faulty(id, '{fault}') AS id")
        with report.recorded(spark) as operators:
            frame.write.option("maxRecordsPerFile", 2000).parquet(str(tmp_path / "t"))
        assert "BellowsWriteFiles" in [operator.name for operator in operators]
        assert "FAILED" in failed_tasks(spark)
        written = rows.collect(spark.read.parquet(str(tmp_path / "t")))
        assert sorted(row[0] for row in written) == list(range(40_000))

    assert len(list(tmp_path.rglob("*.parquet"))) == 20


def flip_one_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 0x10
    file.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [Path.unlink, flip_one_bit, lambda file: file.write_bytes(file.read_bytes()[:-5])],
    ids=["lost", "corrupt", "cut"],
)
def test_a_damaged_shuffle_file_is_computed_again(cluster, damage):
    local = cluster.directory / "local"

    @cluster.run
    def _(spark):
        before = set(local.rglob("shuffle_*.data"))
        check_ids(frame := shuffled_ids(spark, "round_robin"))
        for file in set(local.rglob("shuffle_*.data")) - before:
            if int(file.name.split("_")[2]) % 6 == 0:
                damage(file)
        check_ids(frame)
        assert "FetchFailed" in failed_tasks(spark)


def test_the_shuffle_checksum_ignores_row_order(spark):
    def checksum(values):
        frame = spark.range(0, 9000, 1, 1).selectExpr(
            f"{values} AS v", f"string({values}) || 'is not inline'"
        )
        frame = frame.repartition(3, "v")
        frame.collect()
        exchange = frame._jdf.queryExecution().executedPlan()
        while exchange.nodeName() != "BellowsExchange":
            exchange = plans.children(exchange)[0]
        tracker = spark._jvm.org.apache.spark.SparkEnv.get().mapOutputTracker()
        return (
            tracker.shuffleStatuses().apply(exchange.shuffleId()).mapStatuses()[0].checksumValue()
        )

    with configured(spark, NO_AQE | {"spark.sql.shuffle.orderIndependentChecksum.enabled": "true"}):
        assert checksum("id") == checksum("8999 - id") != checksum("greatest(id, 1)")


@pytest.mark.parametrize("count", [3000, 30_000, 300_000])
def test_many_partitions_shuffle_no_more_bytes_than_spark(spark, count):
    def shuffle_bytes(mode):
        with configured(spark, mode.settings):
            columns = ["id", "hash(id) % 1000", "id * 1.25", "concat('name ', id % 977)", "id / 7"]
            frame = spark.range(0, count, 1, 2).selectExpr(*columns).repartition(10_000, "id")
            frame._jdf.queryExecution().executedPlan().execute().partitions()
            node = frame._jdf.queryExecution().executedPlan()
            while "Exchange" not in node.nodeName():
                node = plans.children(node)[0]
            return node.metrics().apply("shuffleBytesWritten").value()

    assert 0 < shuffle_bytes(Mode.JIT) <= shuffle_bytes(Mode.SPARK)


def test_shuffle_files_are_deleted_with_their_shuffle(cluster):
    local = cluster.directory / "local"

    @cluster.run
    def _(spark):
        before = set(local.rglob("shuffle_*"))
        frame = spark.range(0, 9999, 1, 3).repartition(5, "id")
        assert len(frame.collect()) == 9999
        files = set(local.rglob("shuffle_*")) - before
        assert sum(file.suffix == ".data" for file in files) == 3
        [shuffle] = {int(file.name.split("_")[1]) for file in files}
        spark.sparkContext._jsc.sc().cleaner().get().doCleanupShuffle(shuffle, True)
        assert [file for file in files if file.exists()] == []


def test_another_shuffle_manager_encryption_and_speculation(tmp_path):
    jar = str(udfs.helper_jar())
    # Spark runs a speculative copy only on another host, so each executor needs its own address.
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text(JAVA_ON_ITS_OWN_HOST.format(java=shutil.which("java")))
    java.chmod(0o755)
    settings = NO_AQE | {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.extraClassPath": jar,
        "spark.executor.extraClassPath": jar,
        "spark.shuffle.manager": "OtherShuffleManager",
        "spark.io.encryption.enabled": "true",
        "spark.executorEnv.JAVA_HOME": str(tmp_path),
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.5",
        "spark.speculation.efficiency.enabled": "false",
    }
    with applications.local(tmp_path, settings) as application:

        @application.run
        def _(spark):
            oracle.check(spark, JOIN, modes=[Mode.JIT])
            check_ids(shuffled_ids(spark, "round_robin", "hang"))
            assert re.search("RUNNING|KILLED", failed_tasks(spark))


def test_an_executor_that_cannot_load_the_library(tmp_path):
    library = tmp_path / "dev/bellows/native/linux-x86_64/libbellows.so"
    library.parent.mkdir(parents=True)
    library.write_text("no library")
    settings = {
        "spark.master": "local-cluster[1,1,1024]",
        "spark.executor.extraClassPath": str(tmp_path),
    }
    with applications.local(tmp_path, settings) as application:

        @application.run
        def _(spark):
            message = (
                "cannot load its library: .*UnsatisfiedLinkError.*Set spark.bellows.enabled=false"
            )
            with pytest.raises(rows.QUERY_ERRORS, match=message):
                spark.range(9).selectExpr("sum(id)").collect()
            spark.conf.set("spark.bellows.enabled", "false")
            assert spark.range(9).selectExpr("sum(id)").collect() == [(36,)]


@pytest.fixture
def standalone(tmp_path):
    """Starts a master and a worker with a shuffle service, and yields the settings to use them."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    service = {"spark.shuffle.service.enabled": "true", "spark.shuffle.service.port": port}
    settings = service | {"spark.master.rest.enabled": "false"}
    options = [
        session.SHORT_RUN_JVM_OPTIONS,
        *(f"-D{key}={value}" for key, value in settings.items()),
    ]
    environment = os.environ | {
        "SPARK_DAEMON_JAVA_OPTS": " ".join(options),
        "SPARK_LOCAL_DIRS": str(tmp_path),
    }
    with ExitStack() as daemons:

        def start(name, *arguments):
            command = [
                Path(sys.executable).with_name("spark-class"),
                f"org.apache.spark.deploy.{name}",
            ]
            command += ["--host", "127.0.0.1", "--port", "0", "--webui-port", "0", *arguments]
            with (log := tmp_path / f"{name}.log").open("w") as out:
                daemon = subprocess.Popen(command, env=environment, stdout=out, stderr=out)
            daemons.callback(daemon.wait)
            daemons.callback(daemon.terminate)
            resources.wait_until(lambda: "spark://127" in log.read_text())
            return re.search(r"spark://[\d.]+:\d+", log.read_text())[0]

        master = start("master.Master")
        start(
            "worker.Worker",
            "--cores",
            "2",
            "--memory",
            "2g",
            "--work-dir",
            tmp_path / "work",
            master,
        )
        yield service | {"spark.master": master, "spark.executor.cores": "1"}


def test_the_shuffle_service_outlives_executors(standalone, tmp_path):
    dynamic = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.shuffleTracking.enabled": "false",
        "spark.dynamicAllocation.executorIdleTimeout": "2s",
    }
    with applications.local(tmp_path, NO_AQE | standalone | dynamic) as application:

        @application.run
        def _(spark):
            check_ids(frame := shuffled_ids(spark, "hash"))
            context = spark.sparkContext._jsc.sc()
            resources.wait_until(lambda: context.getExecutorIds().isEmpty())
            check_ids(frame)
            assert failed_tasks(spark) == ""
            assert context.statusStore().jobsList(None).head().numCompletedTasks() == 3

"""With only the jar and the plugin, default YARN containers run natively and are not killed.

`--thorough` runs all of TPC-DS at scale 1 on three executor sizes, and tests every garbage
collector.
"""

import os
import sys
from functools import cache
from pathlib import Path

import pytest

from bellows import report
from bellows.compare import plans, rows, session, tpcds
from bellows.compare.locations import SPARK_MINOR_VERSION
from harness import applications, oracle, resources, udfs, yarn

pytestmark = pytest.mark.skipif(
    SPARK_MINOR_VERSION != "4.2", reason="the cluster has Spark 4.2's Hadoop"
)

SOME_QUERIES = ["q3", "q67", "q95"]
# This query gives a sort, a join and an aggregate more data than any of these executors can hold.
HEAVY = """SELECT count(*), max(n) FROM (
    SELECT a.s, row_number() OVER (PARTITION BY a.id % 2 ORDER BY b.s) AS n
    FROM {0} a JOIN (SELECT s, max(id) AS id FROM {0} GROUP BY s) b USING (id))"""


def heavy(count):
    return HEAVY.format(f"(SELECT id, repeat(md5(string(id)), 4) AS s FROM range({count}))")


def only_if_thorough(thorough):
    if not thorough:
        pytest.skip("needs --thorough")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with yarn.cluster(tmp_path_factory.mktemp("yarn")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def tables(thorough):
    return tpcds.tables(1 if thorough else 0.1)


@pytest.fixture(scope="module")
def reference(application, tables):
    spark = application.newSession()
    session.register_tables(spark, tables)
    return cache(lambda name: oracle.Reference(spark, tpcds.query(name)))


def submit_to_yarn(cluster, directory, cores, memory, settings=None):
    all_settings = session.NO_UI | cluster.settings(cores, memory) | (settings or {})
    return applications.submit(directory, all_settings, cluster.environment)


def executor_ids(spark):
    """Returns the id of every executor so far. A second id means that the first was lost."""
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    return {
        executor.id() for executor in plans.to_list(context.statusStore().executorList(False))
    } - {"driver"}


def peak_mib(spark):
    return resources.process_mib(yarn.executor_pid(spark.sparkContext.applicationId), peak=True)


def run_natively(spark, sql):
    answer = rows.collect(frame := spark.sql(sql))
    on_spark = [operator for operator in report.operators(frame) if not operator.native]
    assert {operator.kind for operator in on_spark} <= oracle.ALWAYS_ON_SPARK, on_spark
    return answer


@pytest.mark.parametrize(("cores", "memory"), [(1, "1g"), (2, "4g"), (4, "8g")])
def test_yarn_runs_tpcds(cluster, tables, reference, thorough, tmp_path, cores, memory):
    only_if_thorough(thorough or cores == 1)
    names = tpcds.QUERIES if thorough else SOME_QUERIES

    def work(spark):
        path = spark._jvm.org.apache.hadoop.fs.Path
        hdfs = path("/").getFileSystem(spark._jsc.hadoopConfiguration())
        for name, local in tables.items():
            hdfs.copyFromLocalFile(path(local.as_uri()), path(f"/tpcds/{name}"))
            spark.read.parquet(f"/tpcds/{name}").createTempView(name)
        answers = {name: run_natively(spark, tpcds.query(name)) for name in names}
        assert run_natively(spark, heavy(2_000_000)) == [(2_000_000, 1_000_000)]
        assert executor_ids(spark) == {"1"}
        return answers, peak_mib(spark)

    with submit_to_yarn(cluster, tmp_path, cores, memory) as application:
        answers, peak = application.run(work)
    print(f"The executor's peak was {peak:.0f} MiB")
    assert {
        name: problem for name in names if (problem := reference(name).difference(answers[name]))
    } == {}


def test_yarn_kills_a_container_that_is_too_large(cluster, tmp_path):
    """Shows that YARN enforces the memory limit, so that the other tests are able to fail."""
    settings = {
        "spark.executor.extraJavaOptions": "-Xms1g -XX:+AlwaysPreTouch",
        "spark.executor.memoryOverhead": "16m",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "1s",
    }
    with submit_to_yarn(cluster, tmp_path, 1, "1g", settings):
        resources.wait_until(lambda: "beyond the 'PHYSICAL' memory limit" in cluster.log)


def beside_a_full_cache(spark, mib):
    udfs.register(spark)
    noise = " || ".join(f"sha2(string(id + {n}), 512)" for n in range(4))
    spark.sql(f"CACHE TABLE t AS SELECT id, {noise} AS s FROM range(0, 1200000, 1, 24)")
    return f"SELECT count(*), max(n) FROM (SELECT s, max(hungry(id, {mib})) AS n FROM t GROUP BY s)"


def beside_python_workers(spark, mib):
    def hungry(value, hoard=[]):  # noqa: B006
        hoard[:] = hoard or [b"x" * (mib << 20)]
        return value

    spark.udf.register("hungry", hungry, "long")
    return """SELECT count(*), max(n) FROM (SELECT md5(string(hungry(id))), max(id) AS n
              FROM range(0, 1200000, 1, 2) GROUP BY 1)"""


@pytest.mark.parametrize(
    ("job", "max_mib"), [(beside_a_full_cache, 550), (beside_python_workers, 900)]
)
def test_yarn_job_that_just_passes_on_spark(cluster, thorough, tmp_path, job, max_mib):
    """A job that only just fits its container on plain Spark also fits with Bellows.

    The UDF's memory is lowered step by step, until plain Spark first keeps its executor.
    """
    only_if_thorough(thorough)
    settings = {"spark.task.maxFailures": "1", "spark.executorEnv.PYSPARK_PYTHON": sys.executable}

    def passes(mib, plugin_settings):
        def work(spark):
            try:
                frame = spark.sql(job(spark, mib))
                assert rows.collect(frame) == [(1_200_000, 1_199_999)]
            except rows.QUERY_ERRORS:
                return False
            assert plugin_settings or any(operator.native for operator in report.operators(frame))
            return executor_ids(spark) == {"1"}

        with submit_to_yarn(cluster, tmp_path, 1, "1g", settings | plugin_settings) as application:
            return application.run(work)

    mib = next(mib for mib in range(max_mib, 0, -50) if passes(mib, {"spark.plugins": ""}))
    print(f"Plain Spark passes with {mib} MiB")
    assert mib < max_mib
    assert passes(mib, {})


def java_homes():
    """Returns None for the default Java 17, and `BELLOWS_NEWER_JAVA_HOME` if that is set."""
    return [None, *filter(None, [os.environ.get("BELLOWS_NEWER_JAVA_HOME")])]


@pytest.fixture(scope="module")
def unchecked_cluster(tmp_path_factory, thorough):
    """A cluster with no memory check: with a pre-touched heap, even plain Spark would fail it."""
    only_if_thorough(thorough)
    with yarn.cluster(tmp_path_factory.mktemp("lenient"), checks_memory=False) as cluster:
        yield cluster


@pytest.mark.parametrize("home", java_homes(), ids=lambda home: Path(home or "default").name)
@pytest.mark.parametrize("collector", ["G1", "Parallel", "Serial", "Z"])
def test_yarn_peak_with_a_pre_touched_heap(unchecked_cluster, tmp_path, collector, home):
    heap, count = 2048, 6_000_000
    settings = {
        "spark.executor.extraJavaOptions": f"-Xms2g -XX:+AlwaysPreTouch -XX:+Use{collector}GC"
    }
    settings |= {"spark.executorEnv.JAVA_HOME": home} if home else {}

    def peak(plugin_settings, run):
        def work(spark):
            assert run(spark, heavy(count)) == [(count, count // 2)]
            assert executor_ids(spark) == {"1"}
            return peak_mib(spark)

        with submit_to_yarn(
            unchecked_cluster, tmp_path, 2, f"{heap}m", settings | plugin_settings
        ) as application:
            return application.run(work)

    spark_peak = peak({"spark.plugins": ""}, lambda spark, sql: rows.collect(spark.sql(sql)))
    bellows_peak = peak({}, run_natively)
    print(f"{collector}: {bellows_peak:.0f} MiB, and {spark_peak:.0f} MiB on plain Spark")
    assert bellows_peak <= max(heap + 384, 1.02 * spark_peak)

"""With only the jar and the plugin, default containers on YARN run natively and are not killed.

`--thorough` runs all of TPC-DS at scale 1 on three sizes of executor, and every collector.
"""

import os
import sys
from functools import cache
from pathlib import Path

import pytest

from bellows import report
from bellows.compare import plans, rows, session, tpcds
from bellows.compare.locations import SPARK_LINE
from harness import applications, oracle, resources, udfs, yarn

pytestmark = pytest.mark.skipif(SPARK_LINE != "4.2", reason="the cluster has Spark 4.2's Hadoop")

SOME_QUERIES = ["q3", "q67", "q95"]
# Fills a sort, a join and an aggregate with more than any of these executors has.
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
    session.register(spark, tables)
    return cache(lambda name: oracle.Reference(spark, tpcds.query(name)))


def submitted(cluster, directory, cores, memory, settings=None):
    own = session.QUIET | cluster.settings(cores, memory) | (settings or {})
    return applications.submitted(directory, own, cluster.environment)


def executors(spark):
    """The ids of all that there have been. Any but the first replaces one that was lost."""
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    return {each.id() for each in plans.items(context.statusStore().executorList(False))} - {
        "driver"
    }


def peak_mib(spark):
    return resources.process_mib(yarn.executor_pid(spark.sparkContext.applicationId), peak=True)


def run_natively(spark, sql):
    answer = rows.collect(frame := spark.sql(sql))
    on_spark = [each for each in report.operators(frame) if not each.native]
    assert {each.kind for each in on_spark} <= oracle.ON_SPARK, on_spark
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
        assert executors(spark) == {"1"}
        return answers, peak_mib(spark)

    with submitted(cluster, tmp_path, cores, memory) as application:
        answers, peak = application.run(work)
    print(f"The executor's peak was {peak:.0f} MiB")
    assert {
        name: problem for name in names if (problem := reference(name).difference(answers[name]))
    } == {}


def test_yarn_kills_a_container_that_is_too_large(cluster, tmp_path):
    """Shows that the other tests could fail."""
    settings = {
        "spark.executor.extraJavaOptions": "-Xms1g -XX:+AlwaysPreTouch",
        "spark.executor.memoryOverhead": "16m",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "1s",
    }
    with submitted(cluster, tmp_path, 1, "1g", settings):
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
    ("job", "most_mib"), [(beside_a_full_cache, 550), (beside_python_workers, 900)]
)
def test_yarn_job_that_just_passes_on_spark(cluster, thorough, tmp_path, job, most_mib):
    """The user's function takes less and less, until plain Spark first keeps its executor."""
    only_if_thorough(thorough)
    settings = {"spark.task.maxFailures": "1", "spark.executorEnv.PYSPARK_PYTHON": sys.executable}

    def passes(mib, plugin):
        def work(spark):
            try:
                frame = spark.sql(job(spark, mib))
                assert rows.collect(frame) == [(1_200_000, 1_199_999)]
            except rows.QUERY_ERRORS:
                return False
            assert plugin or any(each.native for each in report.operators(frame))
            return executors(spark) == {"1"}

        with submitted(cluster, tmp_path, 1, "1g", settings | plugin) as application:
            return application.run(work)

    mib = next(mib for mib in range(most_mib, 0, -50) if passes(mib, {"spark.plugins": ""}))
    print(f"Plain Spark passes with {mib} MiB")
    assert mib < most_mib
    assert passes(mib, {})


def java_homes():
    """Java 17, and the one that `BELLOWS_NEWER_JAVA_HOME` names."""
    return [None, *filter(None, [os.environ.get("BELLOWS_NEWER_JAVA_HOME")])]


@pytest.fixture(scope="module")
def lenient(tmp_path_factory, thorough):
    """With a pre-touched heap, plain Spark's executor is itself larger than its container."""
    only_if_thorough(thorough)
    with yarn.cluster(tmp_path_factory.mktemp("lenient"), checks_memory=False) as cluster:
        yield cluster


@pytest.mark.parametrize("home", java_homes(), ids=lambda home: Path(home or "default").name)
@pytest.mark.parametrize("collector", ["G1", "Parallel", "Serial", "Z"])
def test_yarn_peak_with_a_pre_touched_heap(lenient, tmp_path, collector, home):
    heap, count = 2048, 6_000_000
    settings = {
        "spark.executor.extraJavaOptions": f"-Xms2g -XX:+AlwaysPreTouch -XX:+Use{collector}GC"
    }
    settings |= {"spark.executorEnv.JAVA_HOME": home} if home else {}

    def peak(plugin, run):
        def work(spark):
            assert run(spark, heavy(count)) == [(count, count // 2)]
            assert executors(spark) == {"1"}
            return peak_mib(spark)

        with submitted(lenient, tmp_path, 2, f"{heap}m", settings | plugin) as application:
            return application.run(work)

    plain = peak({"spark.plugins": ""}, lambda spark, sql: rows.collect(spark.sql(sql)))
    ours = peak({}, run_natively)
    print(f"{collector}: {ours:.0f} MiB, and {plain:.0f} MiB on plain Spark")
    assert ours <= max(heap + 384, 1.02 * plain)

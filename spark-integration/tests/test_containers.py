"""The native library finds memory in a container that has no spare room outside the heap."""

import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from bellows import report
from bellows.compare import plans, rows
from bellows.compare.locations import SPARK_MINOR_VERSION
from bellows.compare.session import Mode
from harness import applications, oracle, resources

HEAP_MIB = 1024
G1 = f"-XX:+UseG1GC -XX:TieredStopAtLevel=1 -Xms{HEAP_MIB}m -XX:+AlwaysPreTouch"
# With `COUNT` rows, this query sorts about 250 MB in one task.
SORT = """SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY s) AS n
          FROM (SELECT repeat(md5(string(id)), 6) AS s FROM range(0, {}, 1, 1)))"""
COUNT = 600_000


def as_if_on_yarn(spark):
    """Makes the plugin size its memory as on YARN, which it detects only from these settings."""
    conf = resources.jvm_class(spark, "org.apache.spark.SparkEnv").get().conf()
    conf.set("spark.master", "yarn").set("spark.executor.memory", f"{HEAP_MIB}m")


@pytest.fixture(scope="module")
def lending_app(tmp_path_factory):
    with applications.local(
        tmp_path_factory.mktemp("lending"), {}, G1, is_long_run=True
    ) as application:
        application.run(as_if_on_yarn)
        yield application


def test_a_loan_does_not_grow_the_process_and_is_repaid(lending_app):
    @lending_app.run
    def _(spark):
        assert rows.collect(spark.sql(SORT.format(9))) == [(9,)]
        resources.wait_until(lambda: resources.lent_mib(spark) == 0)
        before, peak_lent = resources.resident_mib(spark, peak=True), 0
        with ThreadPoolExecutor() as threads:
            running = threads.submit(rows.collect, frame := spark.sql(SORT.format(COUNT)))
            while not running.done():
                peak_lent = max(peak_lent, resources.lent_mib(spark))
        assert running.result() == [(COUNT,)]
        assert all(operator.native for operator in report.operators(frame))
        assert peak_lent > 300
        assert resources.resident_mib(spark, peak=True) - before < 64
        resources.wait_until(lambda: resources.lent_mib(spark) == 0)


def test_user_code_takes_the_heap_back(lending_app):
    @lending_app.run
    def _(spark):
        heap_buffers = resources.jvm_class(spark, "java.util.ArrayDeque")()
        with ThreadPoolExecutor() as threads:
            running = threads.submit(rows.collect, spark.sql(SORT.format(5 * COUNT)))
            resources.wait_until(lambda: resources.lent_mib(spark) > 300 or running.done())
            assert not running.done()
            for _ in range(800):
                heap_buffers.add(spark._jvm.java.nio.ByteBuffer.allocate((1 << 20) - 64))
            assert running.result() == [(5 * COUNT,)]
        oracle.check(spark, SORT.format(9999), modes=[Mode.JIT])
        heap_buffers.clear()


def test_later_queries_fall_back_if_the_heap_cannot_lend(tmp_path):
    def work(spark):
        as_if_on_yarn(spark)
        assert rows.collect(spark.sql(SORT.format(COUNT))) == [(COUNT,)]
        frame = spark.sql(SORT.format(9))
        assert rows.collect(frame) == [(9,)]
        assert "Bellows" not in plans.final_plan_text(frame)
        spark._jsc.sc().listenerBus().waitUntilEmpty()
        with urllib.request.urlopen(f"{spark.sparkContext.uiWebUrl}/bellows/") as page:
            return page.read().decode(), report.jvm_api(frame).explainString(frame._jdf)

    settings = {"spark.ui.enabled": "true", "spark.ui.port": "0", "spark.driver.host": "127.0.0.1"}
    with applications.local(tmp_path, settings) as application:
        page, explained = application.run(work)
    for text in (page, explained, application.log):
        assert "its heap cannot lend any" in text


@pytest.mark.smoke
@pytest.mark.skipif(
    SPARK_MINOR_VERSION >= "4.1", reason="Spark makes the profile after it starts plugins"
)
def test_the_default_resource_profile_includes_memory_moved_off_heap(tmp_path):
    def work(spark):
        as_if_on_yarn(spark)
        context = spark.sparkContext._jsc.sc()
        context.conf().set("spark.executor.extraJavaOptions", "-XX:+UseSerialGC")
        resources.jvm_class(spark, "dev.bellows.memory.ExecutorSetup").apply(context)
        wanted = context.resourceProfileManager().defaultResourceProfile().executorResourcesJMap()
        return [wanted[name].amount() for name in ("memory", "memoryOverhead", "offHeap")]

    with applications.local(tmp_path, {}) as application:
        assert application.run(work) == [807, 480, 121]

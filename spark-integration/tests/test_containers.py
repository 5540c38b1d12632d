"""Where native memory comes from in a container that has none to spare."""

import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from bellows import report
from bellows.compare import plans, rows
from bellows.compare.locations import SPARK_LINE
from bellows.compare.session import Mode
from harness import applications, oracle, resources

HEAP_MIB = 1024
G1 = f"-XX:+UseG1GC -XX:TieredStopAtLevel=1 -Xms{HEAP_MIB}m -XX:+AlwaysPreTouch"
# Sorts about 250 MB in one task.
SORT = """SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY s) AS n
          FROM (SELECT repeat(md5(string(id)), 6) AS s FROM range(0, {}, 1, 1)))"""
COUNT = 600_000


def as_if_on_yarn(spark):
    """This is all that tells an executor that it is YARN's."""
    conf = resources.jvm(spark, "org.apache.spark.SparkEnv").get().conf()
    conf.set("spark.master", "yarn").set("spark.executor.memory", f"{HEAP_MIB}m")


@pytest.fixture(scope="module")
def lending(tmp_path_factory):
    with applications.local(tmp_path_factory.mktemp("lending"), {}, G1, is_long=True) as own:
        own.run(as_if_on_yarn)
        yield own


def test_a_loan_keeps_the_process_s_size_and_is_repaid(lending):
    @lending.run
    def _(spark):
        assert rows.collect(spark.sql(SORT.format(9))) == [(9,)]
        resources.wait_until(lambda: resources.lent_mib(spark) == 0)
        before, most_lent = resources.resident_mib(spark, peak=True), 0
        with ThreadPoolExecutor() as threads:
            running = threads.submit(rows.collect, frame := spark.sql(SORT.format(COUNT)))
            while not running.done():
                most_lent = max(most_lent, resources.lent_mib(spark))
        assert running.result() == [(COUNT,)]
        assert all(each.native for each in report.operators(frame))
        assert most_lent > 300
        assert resources.resident_mib(spark, peak=True) - before < 64
        resources.wait_until(lambda: resources.lent_mib(spark) == 0)


def test_user_code_takes_the_heap_back(lending):
    @lending.run
    def _(spark):
        hoard = resources.jvm(spark, "java.util.ArrayDeque")()
        with ThreadPoolExecutor() as threads:
            running = threads.submit(rows.collect, spark.sql(SORT.format(5 * COUNT)))
            resources.wait_until(lambda: resources.lent_mib(spark) > 300 or running.done())
            assert not running.done()
            for _ in range(800):
                hoard.add(spark._jvm.java.nio.ByteBuffer.allocate((1 << 20) - 64))
            assert running.result() == [(5 * COUNT,)]
        oracle.check(spark, SORT.format(9999), modes=[Mode.JIT])
        hoard.clear()


def test_a_heap_that_turns_out_not_to_lend_leaves_later_queries_on_spark(tmp_path):
    def work(spark):
        as_if_on_yarn(spark)
        assert rows.collect(spark.sql(SORT.format(COUNT))) == [(COUNT,)]
        frame = spark.sql(SORT.format(9))
        assert rows.collect(frame) == [(9,)]
        assert "Bellows" not in plans.final(frame)
        spark._jsc.sc().listenerBus().waitUntilEmpty()
        with urllib.request.urlopen(f"{spark.sparkContext.uiWebUrl}/bellows/") as page:
            return page.read().decode(), report.jvm_api(frame).explainString(frame._jdf)

    settings = {"spark.ui.enabled": "true", "spark.ui.port": "0", "spark.driver.host": "127.0.0.1"}
    with applications.local(tmp_path, settings) as application:
        page, explained = application.run(work)
    for text in (page, explained, application.log):
        assert "its heap cannot lend any" in text


@pytest.mark.smoke
@pytest.mark.skipif(SPARK_LINE >= "4.1", reason="Spark makes the profile after it starts plugins")
def test_the_default_resource_profile_has_the_moved_sizes(tmp_path):
    def work(spark):
        as_if_on_yarn(spark)
        context = spark.sparkContext._jsc.sc()
        context.conf().set("spark.executor.extraJavaOptions", "-XX:+UseSerialGC")
        resources.jvm(spark, "dev.bellows.memory.ExecutorSetup").apply(context)
        wanted = context.resourceProfileManager().defaultResourceProfile().executorResourcesJMap()
        return [wanted[name].amount() for name in ("memory", "memoryOverhead", "offHeap")]

    with applications.local(tmp_path, {}) as application:
        assert application.run(work) == [807, 480, 121]

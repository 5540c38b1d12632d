"""Where native memory comes from in a container that has none to spare."""

import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from bellows.harness import holdings, oracle, plans, report, rows, separate
from bellows.harness.locations import SPARK_LINE
from bellows.harness.session import Mode

HEAP_MIB = 1024
G1 = f"-XX:+UseG1GC -XX:TieredStopAtLevel=1 -Xms{HEAP_MIB}m -XX:+AlwaysPreTouch"
# Sorts about 250 MB in one task.
SORT = """SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY s) AS n
          FROM (SELECT repeat(md5(string(id)), 6) AS s FROM range(0, {}, 1, 1)))"""
COUNT = 600_000


def as_if_on_yarn(spark):
    """This is all that tells an executor that it is YARN's."""
    conf = holdings.jvm(spark, "org.apache.spark.SparkEnv").get().conf()
    conf.set("spark.master", "yarn").set("spark.executor.memory", f"{HEAP_MIB}m")


@pytest.fixture(scope="module")
def lending(tmp_path_factory):
    with separate.application(tmp_path_factory.mktemp("lending"), {}, G1, is_long=True) as own:
        own.run(as_if_on_yarn)
        yield own


def test_a_loan_keeps_the_process_s_size_and_is_repaid(lending):
    @lending.run
    def _(spark):
        assert rows.collect(spark.sql(SORT.format(9))) == [(9,)]
        holdings.wait_until(lambda: holdings.lent_mib(spark) == 0)
        before, most_lent = holdings.resident_mib(spark, peak=True), 0
        with ThreadPoolExecutor() as threads:
            running = threads.submit(rows.collect, frame := spark.sql(SORT.format(COUNT)))
            while not running.done():
                most_lent = max(most_lent, holdings.lent_mib(spark))
        assert running.result() == [(COUNT,)]
        assert all(each.native for each in report.operators(frame))
        assert most_lent > 300
        assert holdings.resident_mib(spark, peak=True) - before < 64
        holdings.wait_until(lambda: holdings.lent_mib(spark) == 0)


def test_user_code_takes_the_heap_back(lending):
    @lending.run
    def _(spark):
        hoard = holdings.jvm(spark, "java.util.ArrayDeque")()
        with ThreadPoolExecutor() as threads:
            running = threads.submit(rows.collect, spark.sql(SORT.format(5 * COUNT)))
            holdings.wait_until(lambda: holdings.lent_mib(spark) > 300 or running.done())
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
            return page.read().decode(), report.bellows(frame).explainString(frame._jdf)

    settings = {"spark.ui.enabled": "true", "spark.ui.port": "0", "spark.driver.host": "127.0.0.1"}
    with separate.application(tmp_path, settings) as application:
        page, explained = application.run(work)
    for text in (page, explained, application.log):
        assert "its heap cannot lend any" in text


def configured_for(spark, settings):
    conf = spark._jvm.org.apache.spark.SparkConf(False)
    for key, value in ({"spark.master": "yarn"} | settings).items():
        conf.set(key, value)
    shortage = holdings.jvm(spark, "dev.bellows.memory.ExecutorSetup").configure(conf)
    return conf, None if shortage.isEmpty() else shortage.get()


OPTIONS = "spark.executor.extraJavaOptions"
FOUR_GIB = {"spark.executor.memory": "4g", "spark.executor.cores": "2"}


@pytest.mark.parametrize(
    "settings",
    [
        {OPTIONS: "-XX:+UseParallelGC"},
        {OPTIONS: "-XX:+UseG1GC -XX:+UseLargePages"},
        {"spark.executor.defaultJavaOptions": "-XX:+UseZGC", "spark.master": "k8s://x"},
        {"spark.executorEnv.JAVA_TOOL_OPTIONS": "-XX:+UseSerialGC", "spark.memory.fraction": "0.8"},
    ],
)
def test_moving_off_heap_keeps_the_container_and_the_user_s_heap(spark, settings):
    conf, shortage = configured_for(spark, FOUR_GIB | settings)
    keys = ("executor.memory", "executor.memoryOverhead", "memory.offHeap.size")
    heap, overhead, off_heap = (conf.getSizeAsMb(f"spark.{key}") for key in keys)
    assert (shortage, heap + overhead + off_heap) == (None, 4096 + 409)
    assert off_heap > 1000
    before, after = (
        float(settings.get("spark.memory.fraction", 0.6)),
        float(conf.get("spark.memory.fraction")),
    )
    assert (heap - 300) * (1 - after) == pytest.approx((4096 - 300) * (1 - before))


def test_heap_options_shrink_with_the_heap(spark):
    conf, _ = configured_for(
        spark, FOUR_GIB | {OPTIONS: "-Xms4g -Xmn2048m -Xss4m -XX:+UseParallelGC"}
    )
    assert conf.get("spark.executor.memory") == "2958m"
    assert conf.get(OPTIONS).endswith("-XX:+UseParallelGC -Xms2958m -Xmn1479m")


@pytest.mark.parametrize(
    "settings",
    [
        FOUR_GIB,
        FOUR_GIB | {OPTIONS: "-XX:+UseParallelGC -XX:-UseParallelGC"},
        FOUR_GIB | {OPTIONS: "-XX:+UseParallelGC", "spark.executor.memoryOverhead": "3g"},
    ],
)
def test_sizes_stay_where_the_heap_lends_or_the_overhead_has_room(spark, settings):
    conf, shortage = configured_for(spark, settings)
    assert (shortage, conf.get("spark.executor.memory")) == (None, "4g")
    assert not conf.contains("spark.memory.offHeap.enabled")


def test_a_tiny_heap_that_cannot_lend_stays_on_spark(spark):
    conf, shortage = configured_for(
        spark, {"spark.executor.memory": "512m", OPTIONS: "-XX:+UseSerialGC"}
    )
    assert "has 0 of the 128 MiB that Bellows needs" in shortage
    assert conf.get("spark.executor.memory") == "512m"


@pytest.mark.smoke
@pytest.mark.skipif(SPARK_LINE >= "4.1", reason="Spark makes the profile after it starts plugins")
def test_the_default_resource_profile_has_the_moved_sizes(tmp_path):
    def work(spark):
        as_if_on_yarn(spark)
        context = spark.sparkContext._jsc.sc()
        context.conf().set(OPTIONS, "-XX:+UseSerialGC")
        holdings.jvm(spark, "dev.bellows.memory.ExecutorSetup").apply(context)
        wanted = context.resourceProfileManager().defaultResourceProfile().executorResourcesJMap()
        return [wanted[name].amount() for name in ("memory", "memoryOverhead", "offHeap")]

    with separate.application(tmp_path, {}) as application:
        assert application.run(work) == [807, 480, 121]

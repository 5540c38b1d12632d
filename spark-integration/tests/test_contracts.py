"""Python UDFs, callbacks, Kryo and shuffle readers get the same inputs as on plain Spark."""

import pyspark
import pytest
from py4j.protocol import Py4JJavaError
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions

from bellows.compare.session import Mode
from harness import applications, connectors, oracle


@pytest.mark.parametrize(
    "argument",
    [
        lambda: array_to_vector(functions.array(functions.col("id") * 1.0)),
        lambda: functions.lit(None),
        lambda: functions.expr("array(string(id) COLLATE UTF8_LCASE)"),
        lambda: functions.expr("struct(id, double(id), make_dt_interval(int(id)), map(id, 1.5))"),
    ],
    ids=["vector", "void", "collated", "plain"],
)
def test_a_python_function_takes_any_type_in_an_empty_task(spark, argument):
    shown = functions.udf(lambda value: repr(value), useArrow=True)
    rows = spark.range(0, 8, 1, 2).where("id < 3")
    oracle.check(
        spark,
        lambda: rows.select(shown(argument())),
        on_spark=[oracle.ANY_OPERATOR],
        modes=[Mode.JIT],
    )


def test_a_python_function_rejects_repeated_field_names(spark):
    first = functions.udf(lambda pair: pair[0], "long", useArrow=True)
    pair = functions.expr("named_struct('a', id, 'a', -id)")
    oracle.check(
        spark,
        lambda: spark.range(3).select(first(pair)),
        on_spark=[oracle.ANY_OPERATOR],
        raises="DUPLICATED_FIELD_NAME_IN_ARROW_STRUCT",
    )


def test_callback_arguments_keep_their_nullability(tmp_path):
    """`to_avro` reveals nullability, because Avro writes a union index before a nullable value."""

    def work(spark):
        sql = (
            "SELECT hex(to_avro(id)), hex(to_avro(-id)), hex(to_avro(nullif(id, 1))) FROM range(3)"
        )
        oracle.check(spark, sql, on_spark=[oracle.CALLBACK])

    with applications.local(tmp_path, connectors.avro()) as application:
        application.run(work)


def test_kryo_with_registration_required(tmp_path):
    def work(spark):
        joined = "SELECT /*+ BROADCAST(b) */ sum(id) FROM range(99) JOIN range(5) b USING (id)"
        spark.range(99).selectExpr("id", "string(id) AS s", "id / 3.0 AS d").persist(
            pyspark.StorageLevel.MEMORY_ONLY
        ).createTempView("cached")
        for sql in (
            joined,
            "SELECT max(s), sum(d) FROM cached",
            "SELECT * FROM range(99) ORDER BY -id",
        ):
            oracle.check(spark, sql, modes=[Mode.JIT])
        spark.conf.set("spark.bellows.excludedOperators", "BroadcastHashJoin")
        oracle.check(spark, joined, on_spark=[oracle.ANY_OPERATOR], modes=[Mode.JIT])

    settings = {
        "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
        "spark.kryo.registrationRequired": "true",
    }
    with applications.local(tmp_path, settings) as application:
        application.run(work)


@pytest.mark.smoke
def test_a_corrupt_merged_chunk_is_a_fetch_failure_of_the_merged_partition(spark):
    jvm = spark._jvm
    storage = jvm.org.apache.spark.storage
    address = storage.BlockManagerId.apply("merger", "localhost", 1, jvm.scala.Option.empty())
    chunk = storage.ShuffleBlockChunkId(5, 0, 2, 0)
    stream = storage.BufferReleasingInputStream(None, None, chunk, 7, address, False, False, None)
    with pytest.raises(Py4JJavaError) as raised:
        getattr(jvm, "org.apache.spark.sql.bellows.ShuffleAccess").failFetch(
            stream, jvm.java.io.IOException("corrupt")
        )
    failure = raised.value.java_exception.toTaskFailedReason()
    assert (failure.shuffleId(), failure.mapIndex(), failure.reduceId()) == (5, -1, 2)

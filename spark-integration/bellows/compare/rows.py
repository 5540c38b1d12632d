"""Collects a query's rows in Spark's internal form, and identifies a failed query's error."""

import importlib
import io
import pickle
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.serializers import BatchedSerializer, CPickleSerializer
from pyspark.sql import DataFrame

from bellows.compare.locations import SPARK_MINOR_VERSION

# The module that defines PySpark's `_load_from_socket`, which moved in Spark 4.0.
rdd_module = importlib.import_module(
    "pyspark.rdd" if SPARK_MINOR_VERSION == "3.5" else "pyspark.util"
)

Row = tuple[Any, ...]

# The Python exceptions that a failing query can raise.
QUERY_ERRORS = (CapturedException, Py4JJavaError)


class _RawUnpickler(pickle.Unpickler):
    """Unpickles rows as plain tuples, without PySpark's conversion of values to Python types."""

    def find_class(self, module: str, name: str) -> Any:
        # Spark's pickle calls these two PySpark functions to build a row and to parse its schema.
        if name == "_create_row_inbound_converter":
            return lambda _schema: lambda *values: values
        if name == "_parse_datatype_json_string":
            return str
        return super().find_class(module, name)


class _RawSerializer(CPickleSerializer):
    def loads(self, obj: bytes, encoding: str = "bytes") -> Any:
        return _RawUnpickler(io.BytesIO(obj), encoding=encoding).load()


def collect(frame: DataFrame) -> list[Row]:
    """Like `frame.collect()`, but leaves dates as days and timestamps as microseconds.

    Python's own types end at the year 9999, and cannot tell apart the two occurrences of an hour
    that repeats when the clocks go back.
    """
    serializer = BatchedSerializer(_RawSerializer())  # type: ignore[no-untyped-call]
    stream: Any = rdd_module._load_from_socket(frame._jdf.collectToPython(), serializer)
    if not hasattr(stream, "__enter__"):  # A plain iterator before Spark 4.2.
        return list(stream)
    with stream as rows:
        return list(rows)


def _causes(error: Exception) -> list[Any]:
    """Returns the JVM exception and its chain of causes, outermost first.

    There are none for a Python UDF's error before Spark 4.2, which drops the JVM exception.
    """
    cause = error.java_exception if isinstance(error, Py4JJavaError) else vars(error)["_origin"]
    chain = []
    while cause is not None:
        chain.append(cause)
        cause = cause.getCause()
    return chain


def _first_condition(error: Exception, direction: int) -> str:
    """Searches the causes from the outermost if `direction` is 1, or the innermost if it is -1."""
    chain = _causes(error)
    for cause in chain[::direction]:
        if "getErrorClass" in dir(cause) and (name := cause.getErrorClass()):
            return str(name)
    return str(chain[-1].getClass().getName()) if chain else type(error).__name__


def condition(error: Exception) -> str:
    """Returns Spark's outermost error condition, or the root cause's class if there is none."""
    return _first_condition(error, 1)


def root_condition(error: Exception) -> str:
    """Returns the innermost error condition, which is the same however many stages failed."""
    return _first_condition(error, -1)


def describe(error: Exception) -> str:
    """Returns the messages of the error and its root cause, without their stack traces."""
    chain = _causes(error)
    if not chain:
        return str(error)
    ends = chain if len(chain) == 1 else [chain[0], chain[-1]]
    return "\ncaused by ".join(cause.toString().split("\n\tat ")[0][:1500] for cause in ends)

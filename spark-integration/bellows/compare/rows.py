"""Collects a query's rows as Spark holds them, and names the error when it fails."""

import importlib
import io
import pickle
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.serializers import BatchedSerializer, CPickleSerializer
from pyspark.sql import DataFrame

from bellows.compare.locations import SPARK_LINE

# Where Spark keeps the function that reads a result.
rdd_module = importlib.import_module("pyspark.rdd" if SPARK_LINE == "3.5" else "pyspark.util")

Row = tuple[Any, ...]

# What a failing query raises in Python.
QUERY_ERRORS = (CapturedException, Py4JJavaError)


class _RawUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name == "_create_row_inbound_converter":
            return lambda _schema: lambda *values: values
        if name == "_parse_datatype_json_string":
            return str
        return super().find_class(module, name)


class _RawSerializer(CPickleSerializer):
    def loads(self, obj: bytes, encoding: str = "bytes") -> Any:
        return _RawUnpickler(io.BytesIO(obj), encoding=encoding).load()


def collect(frame: DataFrame) -> list[Row]:
    """`frame.collect()`, but with dates left as days and timestamps as microseconds.

    Python's own types end at the year 9999, and merge the two passes of a repeated hour.
    """
    serializer = BatchedSerializer(_RawSerializer())  # type: ignore[no-untyped-call]
    stream: Any = rdd_module._load_from_socket(frame._jdf.collectToPython(), serializer)
    if not hasattr(stream, "__enter__"):  # A plain iterator before Spark 4.2.
        return list(stream)
    with stream as rows:
        return list(rows)


def _causes(error: Exception) -> list[Any]:
    cause = error.java_exception if isinstance(error, Py4JJavaError) else vars(error)["_origin"]
    chain = []
    while cause is not None:
        chain.append(cause)
        cause = cause.getCause()
    return chain


def _condition(error: Exception, step: int) -> str:
    chain = _causes(error)
    for cause in chain[::step]:
        if "getErrorClass" in dir(cause) and (name := cause.getErrorClass()):
            return str(name)
    return str(chain[-1].getClass().getName())


def condition(error: Exception) -> str:
    """Spark's outermost error condition, or the root cause's class where there is none."""
    return _condition(error, 1)


def root_condition(error: Exception) -> str:
    """The innermost condition, which does not depend on how many stages failed at once."""
    return _condition(error, -1)


def describe(error: Exception) -> str:
    """The error and its root cause, without their stack traces."""
    chain = _causes(error)
    ends = chain if len(chain) == 1 else [chain[0], chain[-1]]
    return "\ncaused by ".join(cause.toString().split("\n\tat ")[0][:1500] for cause in ends)

"""Runs queries on Spark, with whichever plugin it was launched."""

import os
import time
from contextlib import ExitStack, suppress

from pyspark.sql import DataFrame

from bellows import report
from bellows.compare import balance, ordering, plans, process, session
from bellows.compare.answers import Answer, Tie
from bellows.compare.engines import OFF_HEAP_MIB, OURS, SMALL_HEAP_MIB, SPARK, Launch
from bellows.compare.measurement import Measurement
from bellows.compare.rows import QUERY_ERRORS, collect, condition, describe
from bellows.compare.suite import Query
from bellows.compare.write_guard import RefusedError, WriteGuard


class SparkEngine:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        warehouse = f"{os.environ.get('SPARK_LOCAL_DIRS', '.')}/warehouse"
        own = session.conf_arguments({"spark.sql.warehouse.dir": warehouse})
        self.spark = session.start([*launch.submit_arguments, *own])
        session.register(self.spark, launch.tables)
        self.guard = WriteGuard(self.spark, launch.tables)
        if launch.udfs:
            launch.udfs(self.spark)

    def _checked(self, query: Query) -> DataFrame:
        frame = self.spark.sql(query.sql)
        return frame.limit(query.sample) if query.sample else frame

    def _seconds_to_guard(self, sql: str) -> float:
        start = time.perf_counter()
        self.guard.check(sql)
        return time.perf_counter() - start

    def _measure(self, query: Query) -> Measurement:
        result = Measurement()
        records = self.launch.engine in OURS and (query.steps or query.is_users)
        for run in range(query.warm_ups + query.repeats):
            with ExitStack() as run_ends:
                if records:
                    recorded = run_ends.enter_context(report.recorded(self.spark))
                start = time.perf_counter()
                for sql in query.steps if query.only_checks else (*query.steps, query.sql):
                    start += self._seconds_to_guard(sql) if query.is_users else 0
                    frame = self.spark.sql(sql)
                with balance.job_group(self.spark) as jobs:
                    if query.sample:
                        frame._jdf.queryExecution().toRdd().count()
                    else:
                        rows = collect(frame)
                if run >= query.warm_ups:
                    result.seconds.append(time.perf_counter() - start)
            if self.launch.engine in OURS:
                result.runs.append(recorded if records else report.operators(frame))
        if self.launch.measures_balance and query.warm_ups:
            result.balance = balance.measure(self.spark, jobs)
        if self.launch.engine in OFF_HEAP_MIB:
            peak = process.status_mib(process.driver_pid(self.spark), "VmHWM")
            result.mib_outside_heap = peak - SMALL_HEAP_MIB
        if not query.steps and any(path.is_dir() for path in self.launch.tables.values()):
            result.files_read = plans.files_read(frame)
        if query.sample:
            rows = collect(self._checked(query))
        if query.only_checks:
            with session.configured(self.spark, session.Mode.SPARK.settings):
                rows = collect(frame := self._checked(query))
        # A command's rows can hold paths and times.
        result.answer = ordering.answer(frame, [] if plans.is_command(frame) else rows)
        is_open = result.answer.ordered or result.answer.limited
        if query.is_users and self.launch.engine == SPARK and is_open:
            with suppress(ValueError):
                result.ties = ordering.ties(frame, result.answer)
        result.types = [name for _, name in frame.dtypes]
        return result

    def measure(self, query: Query) -> Measurement:
        try:
            return self._measure(query)
        except RefusedError as refusal:
            return Measurement(error=str(refusal))
        except QUERY_ERRORS as error:
            return Measurement(error=f"{condition(error)}: {describe(error)}")

    def ties(self, query: Query, answer: Answer) -> list[Tie]:
        return ordering.ties(self._checked(query), answer)

    def close(self) -> None:
        application = self.spark.sparkContext.applicationId
        self.spark.stop()
        session.remove_executor_files(application)

"""Memory, files and compiled code level off over many queries, some failing or cancelled."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bellows.compare import rows
from harness import applications, resources

ROUNDS = 10


def run_query(spark, number):
    # Divisors are compiled into the loop, so each query compiles new code.
    t = f"(SELECT id, id % {number + 7} AS k, md5(string(id)) AS s FROM t)"
    match number % 10:
        case 0:
            with pytest.raises(rows.QUERY_ERRORS, match="DIVIDE_BY_ZERO"):
                spark.sql(f"SELECT s, sum(1 div (id - 19000)) FROM {t} GROUP BY s").collect()
        case 1:
            with ThreadPoolExecutor() as threads:
                endless = "SELECT rank() OVER (ORDER BY -id) n FROM range(0, 1e15::long, 1, 1)"
                running = threads.submit(spark.sql(f"SELECT max(n) FROM ({endless})").collect)
                resources.wait_until(lambda: "spill files" in resources.leftovers(spark))
                spark.sparkContext.cancelAllJobs()
                assert running.exception()
        case kind:
            sql = [
                f"SELECT /*+ BROADCAST(b) */ a.k, b.s FROM {t} a JOIN {t} b USING (id)",
                f"SELECT /*+ MERGE(b) */ a.k, b.k FROM {t} a JOIN {t} b USING (s)",
                f"SELECT s, collect_list(k) FROM {t} GROUP BY s",
                f"SELECT lag(s) OVER (PARTITION BY k ORDER BY s), soundex(s) FROM {t}",
            ][kind % 4]
            assert spark.sql(f"SELECT count(*), max(hash(*)) FROM ({sql})").collect()[0][0] == 20000
    resources.wait_until(lambda: not resources.leftovers(spark))


def test_soak(tmp_path, thorough):
    """Only `--thorough` checks resident memory, as the JVM still grows in a short run."""
    # With `--thorough`, that makes 5,000 queries in all.
    queries_per_round = 500 if thorough else 5
    settings = {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "16m"}
    with applications.local(tmp_path, settings, "-Xms1g -XX:+AlwaysPreTouch") as application:

        @application.run
        def levels(spark):
            spark.range(0, 20000, 1, 2).write.parquet("t")
            spark.read.parquet("t").createOrReplaceTempView("t")
            levels, library = [], resources.native_library(spark)
            for start in range(0, ROUNDS * queries_per_round, queries_per_round):
                for number in range(start, start + queries_per_round):
                    run_query(spark, number)
                library.trim()
                files = len(resources.open_files(resources.driver_pid(spark)))
                levels.append((resources.resident_mib(spark), files, library.codeBytes()))
            return levels

    print(levels)
    resident, files, code = zip(*levels, strict=True)
    assert max(files[5:]) <= max(files[:5]) + 2
    assert 0 < max(code) <= 16 << 20
    assert not thorough or max(resident[7:]) <= max(resident[:7]) + 16

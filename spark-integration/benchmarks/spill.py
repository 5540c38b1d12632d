"""Benchmarks of each operator that can spill, on input that is 2 and 20 times its memory."""

from bellows.compare.engines import STARVED
from bellows.compare.suite import Query, Suite


def _queries(repeats: int) -> list[Query]:
    # A row takes 128 bytes: two longs, a 96-byte string and the string's 16-byte view. So 2**19
    # rows fill the engine's 64 MiB. Half of the string is random, and the rest is padding.
    queries = []
    for times in (2, 20):
        text = (
            "rpad(concat(hex(xxhash64(id, 1)), hex(xxhash64(id, 2)), hex(xxhash64(id))), 96, '.')"
        )
        t = f"(SELECT id, xxhash64(id) AS k, {text} AS s FROM range(0, {times << 19}, 1, 1))"
        operators = {
            "join": f"SELECT a.id, a.s, b.id, b.s FROM {t} a JOIN {t} b USING (k)",
            "aggregate": f"SELECT k, s, max(id) FROM {t} GROUP BY k, s",
            "sort": f"SELECT id, s, row_number() OVER (PARTITION BY k ORDER BY id) FROM {t}",
            "window": f"SELECT k, s, sum(id) OVER (ORDER BY id), max(k) OVER () FROM {t}",
        }
        for name, rows in operators.items():
            sql = f"SELECT count(*), sum(hash(*)) FROM ({rows})"
            queries.append(
                Query(f"{name}_{times}x", sql, warm_ups=0, repeats=repeats, reads_tables=False)
            )
    return queries


SUITE = Suite(
    name="spill",
    summary="more input than memory",
    title="One task on 2 and on 20 times 64 MiB",
    queries=_queries,
    engines=(STARVED,),
    settings={"spark.sql.shuffle.partitions": "1", "spark.sql.autoBroadcastJoinThreshold": "-1"},
)

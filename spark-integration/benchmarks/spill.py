"""Each operator that can spill, on input of 2 and of 20 times its memory."""

from bellows.compare.engines import STARVED
from bellows.compare.suite import Query, Suite


def _queries(repeats: int) -> list[Query]:
    """A row is 128 bytes: two longs, and a string of 96 with its view. Half of it is random."""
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
            queries.append(Query(f"{name}_{times}x", sql, 0, repeats, reads_tables=False))
    return queries


SUITE = Suite(
    name="spill",
    summary="more input than memory",
    title="One task on 2 and on 20 times 64 MiB",
    queries=_queries,
    engines=(STARVED,),
    settings={"spark.sql.shuffle.partitions": "1", "spark.sql.autoBroadcastJoinThreshold": "-1"},
)

"""Generates the files of a fictional online shop for the ETL jobs, once, with DuckDB."""

from pathlib import Path

import duckdb

from bellows.compare.locations import CACHE, create_once

EVENTS = """
    SELECT i AS event_id, (hash(i, 1) % 400000)::BIGINT AS user_id,
           to_timestamp(1767225600 + i // 3 + (hash(i, 2) % 600)::BIGINT) AS at,
           ['view', 'view', 'view', 'search', 'cart', 'buy'][(1 + hash(i, 3) % 6)::INT] AS kind,
           (hash(i, 4) % 50000)::INT AS product_id,
           ((hash(i, 5) % 20000) / 100)::DECIMAL(9, 2) AS amount,
           ['US', 'DE', 'GB', 'FR', 'IN', 'BR', 'JP', 'CA'][(1 + hash(i, 6) % 8)::INT] AS country,
           '/shop/' || hash(i, 7) % 40 || '/item/' || hash(i, 4) % 50000 AS page,
           CASE WHEN hash(i, 8) % 3 > 0 THEN 'https://site' || hash(i, 9) % 900 || '.example/' END
             AS referrer,
           (hash(i, 10) % 100000) / 37.0 AS latency
    FROM range({first}, {end}) t(i)"""

_PARQUET, _TEXT = "FORMAT parquet", "FORMAT csv, HEADER false, QUOTE '', DELIMITER '\t'"
_WIDE_COLUMNS = ", ".join(
    [
        f"(hash(event_id, {n}) % 1000)::INT AS c{n}",
        f"(hash(event_id, {n}) % 5000) / 8.0 AS c{n}",
        f"'level ' || hash(event_id, {n}) % 30 AS c{n}",
    ][n % 3]
    for n in range(300)
)

# For each table: its row count, file count, file suffix, COPY options, and columns over `EVENTS`.
_TABLES = {
    "events": (8_000_000, 4, "parquet", _PARQUET, "*"),
    "fragments": (2_000_000, 1000, "parquet", _PARQUET, "*"),
    "wide": (300_000, 2, "parquet", _PARQUET, f"event_id, {_WIDE_COLUMNS}"),
    "exports": (2_000_000, 2, "csv", "FORMAT csv", "* EXCLUDE (referrer)"),
    "access_log": (
        3_000_000,
        2,
        "log",
        _TEXT,
        """'10.' || user_id % 256 || '.' || product_id % 256 || '.7 - - ['
           || strftime("at", '%Y-%m-%d %H:%M:%S') || '] "GET ' || page || ' HTTP/1.1" '
           || [200, 200, 200, 304, 404, 500][1 + product_id % 6] || ' ' || latency::INT""",
    ),
    "messages": (
        2_000_000,
        2,
        "parquet",
        _PARQUET,
        """event_id AS "offset", to_json({'kind': kind, 'page': page, 'referrer': referrer,
           'user': {'id': user_id, 'country': country}, 'amount': amount})::VARCHAR AS payload""",
    ),
    "orders": (
        2_000_000,
        2,
        "parquet",
        _PARQUET,
        """event_id AS order_id, {'id': user_id, 'country': country} AS customer,
           [{'product_id': (product_id + n * 977) % 50000, 'quantity': n, 'price': amount}
            FOR n IN range(1, 2 + product_id % 5)] AS items""",
    ),
    "products": (
        50_000,
        1,
        "parquet",
        _PARQUET,
        """event_id::INT AS product_id, 'category ' || user_id % 60 AS category,
           'brand ' || user_id % 2000 AS brand, (amount * 0.6)::DECIMAL(9, 2) AS cost""",
    ),
    "prices": (
        1_000_000,
        2,
        "parquet",
        _PARQUET,
        """(event_id % 50000)::INT AS product_id, amount AS price,
           to_timestamp(1767225600 + event_id // 50000 * 140000) AS valid_from,
           to_timestamp(1767225600 + (event_id // 50000 + 1) * 140000) AS valid_to""",
    ),
}


def _generate(into: Path) -> None:
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        for name, (rows, files, suffix, options, columns) in _TABLES.items():
            (into / name).mkdir(parents=True)
            for part in range(files):
                events = EVENTS.format(first=rows * part // files, end=rows * (part + 1) // files)
                path = str(into / name / f"part-{part}.{suffix}")
                database.execute(
                    f"COPY (SELECT {columns} FROM ({events})) TO ? ({options})", [path]
                )


def tables() -> dict[str, Path]:
    directory = create_once(CACHE / "data" / "shop", _generate)
    return {name: directory / name for name in _TABLES}

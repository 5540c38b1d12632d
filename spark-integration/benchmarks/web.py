"""Web analytics: one wide table of page views, searched and grouped by long strings.

The scale factor is the number of rows, in millions.
"""

from pathlib import Path

import duckdb

from bellows.compare.locations import CACHE, create_once
from bellows.compare.suite import Query, Suite

# `popular(row, salt, n)` draws a number below n, and draws small numbers far more often than large
# ones. `word(n)` spells a number as syllables.
_MACROS = """
    CREATE MACRO fraction(i, salt) AS (hash(i, salt) % 1000000007) / 1000000007;
    CREATE MACRO popular(i, salt, n) AS floor(pow(n, sqrt(fraction(i, salt))))::BIGINT;
    CREATE MACRO syllable(n) AS 'bcdfgklmnprstvz'[1 + (n % 15)::INT]
        || 'aeiou'[1 + (n // 15 % 5)::INT];
    CREATE MACRO word(n) AS syllable(n) || syllable(n // 75)
        || CASE WHEN n % 4 > 0 THEN syllable(n // 5625) ELSE '' END;
    CREATE MACRO words(n, gap) AS word(hash(n, 1) % 3000) || gap || word(hash(n, 2) % 40000)
        || CASE WHEN n % 3 > 0 THEN gap || word(hash(n, 3) % 400000) ELSE '' END;
    CREATE MACRO address(page) AS 'https://www.' || word(popular(page, 4, 20000)) || '.example/'
        || words(page, '/') || '?id=' || page;
"""

# A visit is four consecutive rows, which share their visitor and referrer.
_VIEWS = """
    SELECT i AS view_id, (hash(visitor) >> 1)::BIGINT AS user_id,
           DATE '2026-03-01' + (i * 30 // {rows})::INT AS day, (i // 7 % 1440)::INT AS minute,
           popular(page, 4, 20000)::INT AS site_id, address(page) AS url,
           upper(word(page % 900)) || ': ' || words(page, ' ') || ' - ' || words(page // 50, ' ')
             AS title,
           CASE WHEN hash(i // 4, 5) % 4 = 0 THEN '' ELSE address(popular(i // 4, 6, {rows})) END
             AS referrer,
           CASE WHEN hash(i, 7) % 6 > 0 THEN '' ELSE words(popular(i, 8, {rows}), ' ') END
             AS phrase,
           (hash(visitor, 9) % 2000000000)::INT AS ip, popular(visitor, 10, 4000)::INT AS region_id,
           CASE WHEN visitor % 3 > 0 THEN '' ELSE 'Model ' || word(popular(visitor, 11, 150)) END
             AS device,
           'Browser/' || popular(visitor, 12, 90) || '.0 (' || word(visitor % 11) || '; 64-bit)'
             AS agent,
           (320 * (1 + hash(visitor, 13) % 8))::SMALLINT AS width,
           (hash(i, 14) % 9000)::INT AS load_millis, hash(i, 15) % 20 = 0 AS is_reload
    FROM (SELECT i, popular(i // 4, 16, {rows} * 2) AS visitor, popular(i, 17, {rows}) AS page
          FROM range({rows}) t(i))"""

_TOP = "ORDER BY n DESC, 1 LIMIT 10"
_QUERIES = {
    "users": "SELECT count(DISTINCT user_id) FROM views",
    "phrases": "SELECT count(DISTINCT phrase) FROM views",
    "users_by_region": f"""SELECT region_id, count(DISTINCT user_id) AS n, sum(load_millis),
        avg(width) FROM views GROUP BY region_id {_TOP}""",
    "users_by_device": f"""SELECT device, count(DISTINCT user_id) AS n FROM views
        WHERE device <> '' GROUP BY device {_TOP}""",
    "top_agents": f"SELECT agent, count(*) AS n, avg(load_millis) FROM views GROUP BY agent {_TOP}",
    "top_phrases": f"""SELECT phrase, count(*) AS n FROM views WHERE phrase <> ''
        GROUP BY phrase {_TOP}""",
    "users_by_phrase": f"""SELECT phrase, count(DISTINCT user_id) AS n FROM views
        WHERE phrase <> '' GROUP BY phrase {_TOP}""",
    "top_users": f"SELECT user_id, count(*) AS n FROM views GROUP BY user_id {_TOP}",
    "user_and_phrase": f"""SELECT user_id, phrase, count(*) AS n FROM views
        GROUP BY user_id, phrase {_TOP}""",
    "user_by_minute": """SELECT user_id, minute, phrase, count(*) AS n FROM views
        GROUP BY user_id, minute, phrase ORDER BY n DESC, 1, 2, 3 LIMIT 10""",
    "unique_keys": f"""SELECT view_id, ip, count(*) AS n, avg(width) FROM views
        GROUP BY view_id, ip {_TOP}""",
    "top_urls": f"SELECT url, count(*) AS n FROM views GROUP BY url {_TOP}",
    "top_titles": f"""SELECT title, count(*) AS n FROM views
        WHERE day >= DATE '2026-03-16' AND NOT is_reload GROUP BY title {_TOP}""",
    "links": """SELECT referrer, url, count(*) AS n FROM views WHERE site_id < 300
        GROUP BY referrer, url ORDER BY n DESC, 1, 2 LIMIT 10""",
    "url_search": "SELECT count(*) FROM views WHERE url LIKE '%/kama%'",
    "title_search": f"""SELECT phrase, min(url), min(title), count(*) AS n FROM views
        WHERE title LIKE '%to k%' AND url NOT LIKE '%.bo%' AND phrase <> ''
        GROUP BY phrase {_TOP}""",
    "latest_rows": "SELECT * FROM views WHERE url LIKE '%/kama%' ORDER BY view_id DESC LIMIT 10",
    "first_phrases": "SELECT phrase FROM views WHERE phrase <> '' ORDER BY phrase LIMIT 10",
    "url_lengths": """SELECT site_id, avg(length(url)) AS n FROM views GROUP BY site_id
        HAVING count(*) > 1000 ORDER BY n DESC, 1 LIMIT 10""",
    "referring_hosts": f"""SELECT regexp_extract(referrer, '^https?://([^/]+)/', 1) AS host,
        count(*) AS n, min(referrer) FROM views WHERE referrer <> '' GROUP BY 1 {_TOP}""",
    "lower_titles": f"""SELECT lower(substr(title, 1, 12)) AS start, count(*) AS n, max(url)
        FROM views GROUP BY 1 {_TOP}""",
    "one_user": "SELECT count(*), max(url) FROM views WHERE ip BETWEEN 1000000 AND 1100000",
}

# Neither query will be timed.
_WARM_UP = [
    """SELECT device, day, count(DISTINCT region_id), max(agent), avg(minute) FROM views
       WHERE day < DATE '2026-03-04' GROUP BY device, day ORDER BY 1, 2 LIMIT 20""",
    "SELECT sum(length(referrer)) FROM views WHERE day = DATE '2026-03-05' AND title LIKE 'B%'",
]


def _tables(scale: float) -> dict[str, Path]:
    def generate(into: Path) -> None:
        into.mkdir()
        with duckdb.connect() as database:
            database.execute("SET enable_progress_bar = false")
            database.execute(_MACROS)
            views = database.sql(_VIEWS.format(rows=round(scale * 1_000_000)))
            views.write_parquet(str(into / "views.parquet"), row_group_size=500_000)

    return {"views": create_once(CACHE / "data" / f"web-{scale:g}", generate) / "views.parquet"}


SUITE = Suite(
    name="web",
    summary="searches and groupings of one table of long strings",
    title="Web analytics over {:g} million rows",
    queries=lambda repeats: [Query(name, sql, repeats=repeats) for name, sql in _QUERIES.items()],
    repeats=1,
    scale=20,
    tables=_tables,
    runs_on_duckdb=True,
    warm_up=_WARM_UP,
)

-- case: text
-- Each native string function, on empty, long, multi-byte and null values.
CREATE TABLE t (s STRING, n INT, c CHAR(4)) USING parquet;
INSERT INTO t VALUES ('', 0, ''), ('  pad me  ', 2, 'a'), ('Straße ǅ İstanbul', -3, 'é'), ('twelve bytes', 13, 'abcd'), ('50%_off', 1, NULL), (NULL, NULL, 'x');
SELECT upper(s), lower(s), length(s), octet_length(s), trim(s), ltrim(s), rtrim(s), concat(s, '|', s), c FROM t;
SELECT substring(s, n), substring(s, n, 4), substring(s, 2, n), lpad(s, 11, 'é.'), rpad(s, 3, '') FROM t;
SELECT startswith(s, '  p'), endswith(s, 'bul'), contains(s, 'e b'), s LIKE '%a_e%', s LIKE '50!%!_%' ESCAPE '!', s IN ('', 'twelve bytes'), s < 'twelve bytes!' FROM t;
SET spark.sql.icu.caseMappings.enabled=false;
-- spark: callback
SELECT upper(s), lower(s), initcap(s) FROM t;
SELECT upper(s), lower(s), initcap(s) FROM t WHERE n >= 0;

-- case: dates
-- Each native date function, across leap days, the Gregorian change and the epoch.
CREATE TABLE t (d DATE, n INT) USING parquet;
INSERT INTO t VALUES (DATE '2024-02-29', 12), (DATE '1582-10-10', -1), (DATE '1969-12-31', 2), (DATE '0001-01-01', 400), (DATE '2100-01-31', 1), (NULL, 1);
SELECT year(d), quarter(d), month(d), day(d), dayofweek(d), weekday(d), dayofyear(d), last_day(d) FROM t;
SELECT date_add(d, n), date_sub(d, n), add_months(d, n), d + INTERVAL 1 YEAR, d + INTERVAL 30 DAYS, datediff(d, DATE '2000-01-01'), string(d), date(string(d)), timestamp(d) FROM t;

-- case: numbers
-- Each native numeric function that the other files leave out.
CREATE TABLE t (i INT, l BIGINT, x DOUBLE, d DECIMAL(9,3)) USING parquet;
INSERT INTO t VALUES (-7, 9223372036854775807, 2.5, -2.500), (33, -1, -0.0, 0.005), (0, 64, double('NaN'), 999999.999), (NULL, NULL, NULL, NULL);
SELECT i & 5, i | 5, i ^ 5, ~l, shiftleft(l, i), shiftright(i, 1), shiftrightunsigned(l, i), abs(i), -d, +i FROM t;
SELECT sqrt(x), isnan(x), round(x), bround(x), round(d, 2), bround(d), ceil(d), floor(d), ceil(d, 1), floor(d, -1), greatest(i, l, 1), least(x, 1.0D), i <=> l FROM t;
SELECT hash(i, l, x, d), xxhash64(i, l, x, d), i IN (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 33), try_add(l, 1), try_divide(d, i) FROM t;

-- case: aggregates
-- Each native aggregate, with and without grouping, as both a partial and a final aggregate.
CREATE TABLE t USING parquet AS SELECT id % 3 AS g, nullif(id % 11, 4) AS n, cast(id / 8 AS DECIMAL(20,3)) AS d, id / 7 AS x, string(id) AS s, id % 2 = 0 AS b FROM range(0, 10000, 1, 2);
SELECT g, count(n), count(n, s), sum(n), sum(d), sum(x), avg(n), avg(d), try_sum(n), min(s), max(d), min(b), max(x), stddev(x), var_pop(n), sum(n) FILTER (WHERE b) FROM t GROUP BY g;
SELECT count(*), sum(d), avg(d), min(n), max(s), stddev_pop(x), variance(x), count(DISTINCT n), sum(DISTINCT g) FROM t;
SELECT count(*), sum(d), avg(n), min(s), stddev(x) FROM t WHERE x < 0;

-- case: decimal_total_too_large
-- The error condition depends on whether Spark has stored the sum in a row. An average may still
-- fit.
CREATE TABLE t (g INT, d DECIMAL(38,6)) USING parquet;
INSERT INTO t VALUES (1, 60000000000000000000000000000000);
INSERT INTO t VALUES (1, 60000000000000000000000000000000);
-- raises: NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION
-- raises on 3.5: NUMERIC_VALUE_OUT_OF_RANGE
SELECT sum(d) FROM t;
-- raises: ARITHMETIC_OVERFLOW
SELECT g, sum(d) FROM t GROUP BY g;
SET spark.sql.ansi.enabled=false;
SELECT sum(d), avg(d) FROM t;

-- case: windows
-- Each native window function, over partitions that cross batches.
CREATE TABLE t USING parquet AS SELECT id, id % 2 AS g, nullif(id div 5, 3) AS k FROM range(10000);
SELECT id, rank() OVER w, dense_rank() OVER w, percent_rank() OVER w, cume_dist() OVER w, sum(id) OVER w, count(*) OVER (PARTITION BY g ORDER BY k DESC RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING) FROM t WINDOW w AS (PARTITION BY g ORDER BY k DESC);
SELECT id, row_number() OVER w, ntile(7) OVER w, lag(k, 2) OVER w, lead(k, 1, -1) OVER w, max(string(k)) OVER w, avg(k) OVER (PARTITION BY g ORDER BY id ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING), min(k) OVER (PARTITION BY g) FROM t WINDOW w AS (PARTITION BY g ORDER BY id);
SELECT * FROM (SELECT id, rank() OVER (PARTITION BY g ORDER BY k) AS place FROM t) WHERE place < 5;

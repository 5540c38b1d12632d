-- case: limit_with_offset
-- OFFSET skips rows of the whole result once, with or without LIMIT and inside subqueries.
CREATE TABLE t USING parquet AS SELECT id * 17 % 53 AS k FROM range(0, 53, 1, 4);
SELECT k FROM t ORDER BY k DESC LIMIT 4 OFFSET 6;
SELECT k FROM t ORDER BY k OFFSET 49;
SELECT k FROM t ORDER BY k LIMIT 5 OFFSET 60;
SELECT sum(k), count(*) FROM (SELECT k FROM t ORDER BY k LIMIT 10 OFFSET 47);
-- spark: Project, Scan
SELECT (SELECT count(*) FROM (SELECT k FROM t LIMIT 20 OFFSET 40)), (SELECT count(*) FROM (SELECT k FROM t OFFSET 3));

-- case: stacked_limits
-- An inner ordered LIMIT fixes the rows that an outer sort, offset or filter then works on.
CREATE TABLE t USING parquet AS SELECT id, id % 6 AS g FROM range(40);
SELECT * FROM (SELECT g, sum(id) AS s FROM t GROUP BY g ORDER BY s DESC LIMIT 4) ORDER BY g OFFSET 1;
SELECT id FROM (SELECT id FROM t ORDER BY id DESC LIMIT 9 OFFSET 2) WHERE id % 2 = 0 ORDER BY id LIMIT 3 OFFSET 1;
(SELECT id, id AS twin FROM t ORDER BY id LIMIT 2) UNION ALL (SELECT id, g FROM t ORDER BY id DESC LIMIT 2) ORDER BY twin, id;

-- case: nulls_inside_nested_keys
-- NULLS FIRST or LAST places only a NULL key itself; NULLs inside arrays and structs always count
-- as smallest.
CREATE TABLE t (id INT, a ARRAY<INT>, s STRUCT<x:INT,y:STRING>) USING parquet;
INSERT INTO t VALUES (1, array(1, NULL), named_struct('x', 1, 'y', NULL)), (2, array(1), named_struct('x', NULL, 'y', 'p')), (3, array(), named_struct('x', 1, 'y', '')), (4, NULL, NULL), (5, array(NULL), named_struct('x', NULL, 'y', NULL)), (6, array(1, 0), named_struct('x', 0, 'y', 'z'));
SELECT id FROM t ORDER BY a NULLS LAST, id;
SELECT id FROM t ORDER BY s DESC NULLS FIRST, id;
SELECT id FROM t ORDER BY a DESC, id LIMIT 4;

-- case: byte_order_and_wide_keys
-- Strings and binaries sort by unsigned bytes past any common prefix, and wide decimals by their
-- full value.
CREATE TABLE t USING parquet AS SELECT id, s, CAST(d AS DECIMAL(38,2)) AS d FROM VALUES (1, 'longprefix-b', '18446744073709551616.01'), (2, 'longprefix-B', '18446744073709551616.00'), (3, '\uff5e', '-18446744073709551616.00'), (4, '\U0001F34E', '-0.01'), (5, '', '0'), (6, 'longprefix', NULL), (7, 'longprefix' || chr(0), '999999999999999999999999999999999999.99'), (8, NULL, '0.01') AS v(id, s, d);
SELECT id FROM t ORDER BY s, id;
SELECT id, binary(s) IS NULL FROM (SELECT *, binary(s) AS b FROM t) ORDER BY b DESC NULLS FIRST, id LIMIT 6;
SELECT id FROM t ORDER BY d DESC, id;

-- case: global_order_across_partitions
-- A full sort is ordered across partitions with skewed keys, NULLs and mixed directions.
SET spark.sql.adaptive.coalescePartitions.enabled=false;
CREATE TABLE t USING parquet AS SELECT id, CASE WHEN id % 5 = 0 THEN NULL WHEN id % 5 < 4 THEN 7 ELSE id % 13 END AS k, IF(id % 11 = 0, NULL, 's' || id % 9) AS s, IF(id % 2 = 0, 0D, double('-0.0')) AS z FROM range(0, 300, 1, 3);
SELECT id FROM t ORDER BY k DESC NULLS FIRST, s NULLS LAST, id DESC;
SELECT id FROM t ORDER BY z, id;

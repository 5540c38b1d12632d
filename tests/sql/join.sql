-- case: not_in_with_nulls
-- NOT IN keeps every row if the subquery is empty, and no row if it contains a NULL. Otherwise it
-- drops rows whose key is NULL.
CREATE TABLE l USING parquet AS SELECT * FROM VALUES (1), (2), (2), (7), (NULL) AS v(k);
CREATE TABLE r USING parquet AS SELECT IF(id = 9, NULL, int(id)) AS k, id FROM range(2, 10, 1, 4);
SELECT k FROM l WHERE k NOT IN (SELECT k FROM r);
SELECT k FROM l WHERE k NOT IN (SELECT k FROM r WHERE id < 5);
SELECT k FROM l WHERE k NOT IN (SELECT k FROM r WHERE id % 20 = 15);
SET spark.sql.adaptive.enabled=false;
SELECT 'in', k FROM l WHERE k NOT IN (SELECT k FROM r) UNION ALL SELECT 'anti', l.k FROM l LEFT ANTI JOIN r ON l.k = r.k;
SELECT k FROM l WHERE k NOT IN (SELECT k FROM r WHERE id % 20 = 15);

-- case: not_in_correlated_and_multi_column
-- A NULL in a correlated or multi-column NOT IN affects only the rows it could have matched.
CREATE TABLE l USING parquet AS SELECT * FROM VALUES (1, 1), (2, 5), (3, 9), (NULL, 1), (NULL, 0), (4, NULL) AS v(a, b);
CREATE TABLE r USING parquet AS SELECT * FROM VALUES (1, 1), (NULL, 5), (6, NULL) AS v(a, b);
SELECT * FROM l WHERE (a, b) NOT IN (SELECT a, b FROM r);
SELECT * FROM l WHERE a NOT IN (SELECT a FROM r WHERE r.b = l.b);
SELECT * FROM l WHERE a NOT IN (SELECT a FROM r WHERE r.b < l.b);

-- case: outer_join_with_condition
-- An outer row whose key matches, but whose condition is false or NULL for every match, is output
-- once, padded with NULLs.
CREATE TABLE l USING parquet AS SELECT * FROM VALUES (1, 50), (1, 5), (1, 5), (2, NULL), (3, 1), (NULL, 1) AS v(k, x);
CREATE TABLE r USING parquet AS SELECT * FROM VALUES (1, 9), (1, 0), (1, 0), (1, NULL), (2, 9), (4, 9), (NULL, 9) AS v(k, y);
SELECT /*+ MERGE(r) */ * FROM l FULL JOIN r ON l.k = r.k AND x < y;
SELECT /*+ SHUFFLE_HASH(r) */ * FROM l FULL JOIN r ON l.k = r.k AND x < y;
SELECT /*+ SHUFFLE_HASH(l) */ * FROM l LEFT JOIN r ON l.k = r.k AND x < y;
SELECT /*+ BROADCAST(l) */ * FROM l RIGHT JOIN r ON l.k = r.k AND y > 0;
SELECT /*+ MERGE(r) */ * FROM l LEFT JOIN r ON l.k = r.k AND x > 9;

-- case: nested_loop_keeps_broadcast_side
-- An unmatched row of a preserved broadcast side is output once in total, and not once for each
-- partition of the other side.
CREATE TABLE l USING parquet AS SELECT * FROM VALUES (3), (6), (99), (NULL) AS v(x);
CREATE TABLE r USING parquet AS SELECT id AS y FROM range(0, 8, 1, 4);
SELECT /*+ BROADCAST(l) */ * FROM l LEFT JOIN r ON x < y;
SELECT /*+ BROADCAST(l) */ * FROM l FULL JOIN r ON x < y;
SELECT /*+ BROADCAST(l) */ * FROM l LEFT ANTI JOIN r ON x < y;
SELECT /*+ BROADCAST(l) */ count(*), count(x), count(y) FROM l FULL JOIN r;
SELECT /*+ BROADCAST(r) */ * FROM l RIGHT JOIN r ON x < y;
SELECT /*+ BROADCAST(r) */ * FROM l FULL JOIN r ON x < y;
SELECT /*+ BROADCAST(l) */ * FROM l LEFT SEMI JOIN r ON x < y;
SELECT /*+ BROADCAST(l) */ count(*) FROM l LEFT JOIN r;
SELECT /*+ BROADCAST(l) */ * FROM l FULL JOIN (SELECT * FROM r WHERE y > 99) ON x < y;
SELECT /*+ BROADCAST(l) */ * FROM (SELECT x % 3 AS x FROM l) l LEFT JOIN (SELECT max(y) AS y FROM r) ON x + 8 < y;
SET spark.sql.adaptive.enabled=false;
SELECT /*+ BROADCAST(l) */ * FROM l FULL JOIN (SELECT * FROM r WHERE y > 99) ON x < y;
SELECT /*+ BROADCAST(l) */ * FROM (SELECT * FROM l WHERE x > 99) l FULL JOIN r ON x < y;

-- case: existence_join
-- A subquery under OR or in the select list outputs each row once, however many rows match it.
CREATE TABLE l USING parquet AS SELECT * FROM VALUES (1, 1), (1, 8), (2, 1), (5, 1), (NULL, 9) AS v(k, x);
CREATE TABLE r USING parquet AS SELECT * FROM VALUES (1, 4), (1, 5), (2, NULL), (NULL, 4) AS v(k, y);
SELECT * FROM l WHERE x = 9 OR EXISTS (SELECT 1 FROM r WHERE r.k = l.k AND y > x);
SELECT k, x, EXISTS (SELECT 1 FROM r WHERE y > x), k IN (SELECT k FROM r), k NOT IN (SELECT k FROM r WHERE y > 4) FROM l;
SET spark.sql.autoBroadcastJoinThreshold=-1;
SELECT * FROM l WHERE x = 8 OR NOT EXISTS (SELECT 1 FROM r WHERE r.k = l.k AND y > x);

-- case: null_safe_keys
-- A null-safe key matches NULL with NULL but not with zero or the empty string, beside ordinary
-- keys.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (1, 0, ''), (2, NULL, ''), (3, 0, NULL), (4, NULL, NULL), (5, 7, 'p') AS v(id, k, s);
SELECT /*+ BROADCAST(b) */ a.id, b.id FROM t a JOIN t b ON a.k <=> b.k AND a.s = b.s;
SELECT /*+ MERGE(b) */ a.id, b.id FROM t a FULL JOIN t b ON a.k <=> b.k AND a.s <=> b.s AND a.id <> 5;
SELECT k, s FROM t INTERSECT SELECT k, s FROM t WHERE id % 2 = 0;

-- case: dropped_row_does_not_raise
-- Spark computes a column of the streamed side only for the rows that the join keeps.
CREATE TABLE a USING parquet AS SELECT id, string(id) AS k FROM range(4);
CREATE TABLE b USING parquet AS SELECT string(id div 2 + 1) AS k, id AS v FROM range(4);
SELECT /*+ BROADCAST(b) */ q, v FROM (SELECT k, 6 div id AS q FROM a) JOIN b USING (k);
SELECT /*+ BROADCAST(b) */ q, v FROM (SELECT k, id, 6 div (id - 1) AS q FROM a) a JOIN b ON a.k = b.k AND v > id;
SET spark.bellows.excludedOperators=BroadcastHashJoin;
-- spark: BroadcastHashJoin, Project
SELECT /*+ BROADCAST(b) */ q, v FROM (SELECT k, 6 div id AS q FROM a) JOIN b USING (k);

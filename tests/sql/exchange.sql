-- case: reuse_tells_join_types_apart
-- Branches that differ only in being a semi or an anti join do not share an exchange.
CREATE TABLE l USING parquet AS SELECT id AS k FROM range(8);
CREATE TABLE r USING parquet AS SELECT id * 3 AS k FROM range(2);
SET spark.sql.constraintPropagation.enabled=false;
(SELECT /*+ REPARTITION(2, k) */ k FROM l LEFT SEMI JOIN r USING (k)) UNION ALL (SELECT /*+ REPARTITION(2, k) */ k FROM l LEFT ANTI JOIN r USING (k));
SET spark.sql.autoBroadcastJoinThreshold=-1;
SET spark.sql.adaptive.enabled=false;
(SELECT k % 2, count(*) FROM l LEFT SEMI JOIN r USING (k) GROUP BY 1) UNION ALL (SELECT k % 2, count(*) FROM l LEFT ANTI JOIN r USING (k) GROUP BY 1);

-- case: reuse_tells_small_differences_apart
-- Branches that differ only in an outer flag, a result expression, an offset or a partition filter
-- stay separate.
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, IF(id % 3 = 0, array(), array(id)) AS a, id % 2 AS p FROM range(9);
SET spark.sql.optimizer.excludedRules=org.apache.spark.sql.catalyst.optimizer.InferFiltersFromGenerate;
(SELECT /*+ REPARTITION(2) */ * FROM (SELECT id, explode(a) FROM t)) UNION ALL (SELECT /*+ REPARTITION(2) */ * FROM (SELECT id, explode_outer(a) FROM t));
(SELECT /*+ REPARTITION(2) */ p, sum(id) + 1 FROM t GROUP BY p) UNION ALL (SELECT /*+ REPARTITION(2) */ p, sum(id) - 1 FROM t GROUP BY p);
(SELECT /*+ REPARTITION(2) */ * FROM (SELECT id FROM t ORDER BY id LIMIT 3 OFFSET 1)) UNION ALL (SELECT /*+ REPARTITION(2) */ * FROM (SELECT id FROM t ORDER BY id LIMIT 2 OFFSET 2));
SELECT sum(id) FROM t WHERE p = 0 GROUP BY id % 3 UNION ALL SELECT sum(id) FROM t WHERE p = 1 GROUP BY id % 3;

-- case: union_of_partitioned_children
-- A union of children with the same hash partitioning may feed an aggregate or join with no further
-- exchange.
CREATE TABLE t USING parquet AS SELECT id, id % 7 AS k FROM range(50);
SELECT k FROM t GROUP BY k EXCEPT ALL SELECT k FROM t WHERE k < 4 GROUP BY k;
SELECT k, sum(n) FROM (SELECT k, count(*) AS n FROM t GROUP BY k UNION ALL SELECT k, max(id) FROM t WHERE id > 20 GROUP BY k) GROUP BY k;
SET spark.sql.adaptive.enabled=false;
SELECT k, count(*) FROM ((SELECT /*+ REPARTITION(4, k) */ k FROM t) UNION ALL (SELECT /*+ REPARTITION(4, k) */ k FROM t WHERE id < 9)) GROUP BY k;
SELECT k FROM t GROUP BY k INTERSECT ALL SELECT k FROM t WHERE k > 2 GROUP BY k;

-- case: union_matches_by_position
-- Union columns are matched by position and not by name, including with repeated columns, constants
-- and empty branches.
CREATE TABLE t USING parquet AS SELECT 'a' || id AS a, 'b' || id AS b, int(id) AS i FROM range(3);
SELECT a, a, b, 1 AS c FROM t UNION ALL SELECT b, a, a, i FROM t UNION ALL SELECT '', NULL, b, 2.5 FROM t WHERE i % 9 = 8;
SELECT x.a, y.a, x.b, y.b FROM t x JOIN t y ON x.i = y.i + 1 UNION SELECT b, b, a, a FROM t;

-- case: rows_without_columns
-- Row counts survive exchanges, coalescing, limits and joins when no column is needed.
CREATE TABLE t USING parquet AS SELECT id FROM range(0, 77, 1, 3);
CREATE TABLE e (id BIGINT) USING parquet;
SELECT count(*) FROM (SELECT /*+ REPARTITION(5) */ * FROM t);
SELECT count(*) FROM (SELECT /*+ COALESCE(1) */ 1 FROM t) a CROSS JOIN (SELECT 1 FROM t LIMIT 4) b;
SELECT count(*), max(id) FROM (SELECT /*+ COALESCE(1) */ * FROM e);
SELECT count(*) FROM (SELECT /*+ REBALANCE */ 1 FROM t UNION ALL SELECT 1 FROM e);

-- case: scalar_subqueries_everywhere
-- A scalar subquery works in scan filters, partition filters and distribution keys, and merged ones
-- stay distinct.
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id, CAST(id / 4 AS DECIMAL(22,2)) AS d, id % 3 AS p FROM range(18);
SELECT id FROM t WHERE d > (SELECT avg(d) FROM t) AND p = (SELECT max(p) FROM t);
SELECT id FROM t DISTRIBUTE BY id % (SELECT count(DISTINCT p) FROM t);
SELECT id, (SELECT min(d) FROM t), (SELECT max(d) FROM t), (SELECT array(id) FROM t WHERE id = 4), (SELECT id FROM t WHERE id < 0) FROM t WHERE id < 2;
SELECT id, (SELECT count(*) FROM t u WHERE u.p = t.id) FROM t WHERE id < 5;
-- raises: SCALAR_SUBQUERY_TOO_MANY_ROWS
SELECT id + (SELECT id FROM t WHERE p = 1) FROM t;

-- case: runtime_bloom_filter
-- A Bloom filter built from one join side at run time never drops a matching row of the other.
SET spark.sql.autoBroadcastJoinThreshold=-1;
SET spark.sql.optimizer.runtime.bloomFilter.applicationSideScanSizeThreshold=0;
CREATE TABLE big USING parquet AS SELECT id, id % 200 - 100 AS k, 's' || id % 200 AS s FROM range(2000);
CREATE TABLE small USING parquet AS SELECT id - 100 AS k, 's' || id AS s, id % 9 AS f FROM range(0, 200, 1, 4);
-- spark: callback
SELECT count(*), sum(id) FROM big JOIN small ON big.k = small.k WHERE f = 2;
-- spark: callback
SELECT count(*), sum(id) FROM big JOIN small ON big.s = small.s WHERE f = 3;
-- spark: callback
-- spark on 3.5: HashAggregate
SELECT count(*), sum(id) FROM big JOIN small ON big.k = small.k WHERE f = 30;

-- case: union_on_spark_over_native_over_rows
-- Spark does not insert row-to-columnar transitions below an existing transition, so Bellows must.
SET spark.bellows.excludedOperators=Union;
SET spark.sql.adaptive.enabled=false;
-- spark: Union
(SELECT * FROM VALUES (2), (1) SORT BY 1) UNION ALL SELECT id FROM range(2);

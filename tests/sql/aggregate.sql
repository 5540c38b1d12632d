-- case: filter_clause
-- FILTER applies to one aggregate only, and drops rows on which it is NULL. A group is kept even if
-- the filter drops all its rows.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (1, 4, true), (1, 4, NULL), (1, 6, false), (2, 8, false), (3, NULL, true), (NULL, 3, true) AS v(g, x, f);
SELECT g, count(*) FILTER (WHERE f), count(*), sum(x) FILTER (WHERE f), avg(x) FILTER (WHERE NOT f), max(x) FILTER (WHERE x > 100), collect_list(x) FILTER (WHERE f) FROM t GROUP BY g;
SELECT count(DISTINCT x) FILTER (WHERE f), sum(DISTINCT x) FILTER (WHERE g = 1), count(DISTINCT g), sum(x) FILTER (WHERE g > 1) FROM t;

-- case: filter_guards_argument
-- The argument of a filtered sum or max is not evaluated on rows the filter rejects.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (1, 0, 'none'), (1, 3, '30'), (2, 0, 'none'), (3, 6, '60') AS v(g, x, s);
SELECT g, sum(18 div x) FILTER (WHERE x > 0), max(int(s)) FILTER (WHERE s <> 'none') FROM t GROUP BY g;
SELECT sum(18 / x) FILTER (WHERE x > 0), count(*) FROM t;

-- case: empty_input_and_empty_tasks
-- Empty input gives one row without GROUP BY and no rows with it. Tasks with no input do not affect
-- the result.
CREATE TABLE t USING parquet AS SELECT id, int(id) AS i, id / 4 AS x, string(id) AS s FROM range(0, 40, 1, 4);
-- spark: callback
SELECT count(*), sum(i), avg(x), min(s), stddev(x), bit_and(i), bool_or(i > 0), collect_set(i), percentile(i, 0.5), approx_count_distinct(i), first(i) FROM t WHERE id % 50 = 45;
-- spark on 3.5: LocalTableScan
SELECT 'c', count(*) FROM t WHERE id % 50 = 45 GROUP BY 1;
SELECT count(*), sum(i), avg(i), avg(x), min(s), var_pop(x), bit_and(i), try_avg(i) FROM t WHERE id % 50 = 33;

-- case: integer_sum_overflow
-- A BIGINT sum that overflows throws under ANSI, wraps otherwise, and is NULL for try_sum. Averages
-- do not overflow.
CREATE TABLE t (g INT, l BIGINT, i INT) USING parquet;
INSERT INTO t VALUES (1, 9000000000000000000, 2147483647), (2, 1, 1), (3, NULL, NULL);
INSERT INTO t VALUES (1, 9000000000000000000, 2147483647), (2, 2, 2), (1, 7, 7);
-- raises: ARITHMETIC_OVERFLOW
SELECT g, sum(l) FROM t GROUP BY g;
SELECT g, try_sum(l), avg(l), sum(i) FROM t GROUP BY g;
SET spark.sql.ansi.enabled=false;
SELECT g, sum(l), try_sum(l) FROM t GROUP BY g;

-- case: collect_and_nulls
-- collect_list and collect_set skip NULLs unless RESPECT NULLS is given. They return an empty array
-- if no value is left, and keep structs whose fields are NULL.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (1, 5), (1, NULL), (1, 5), (1, 2), (2, NULL), (2, NULL) AS v(g, x);
-- spark: ObjectHashAggregate
SELECT g, sort_array(collect_list(x)), sort_array(collect_set(x)), sort_array(collect_list(DISTINCT x)), sort_array(collect_set(struct(x))), size(collect_set(binary(string(x)))) FROM t GROUP BY g;
-- spark: callback
SELECT g, sort_array(collect_list(x) RESPECT NULLS), sort_array(collect_set(x) RESPECT NULLS) FROM t GROUP BY g;
-- spark: ObjectHashAggregate
-- raises on 3.5: PARSE_SYNTAX_ERROR
SELECT g, listagg(string(x), '+') WITHIN GROUP (ORDER BY x DESC) FROM t GROUP BY g;

-- case: order_from_sorted_input
-- first, last and collect_list see rows in the order that a sort within each partition gave them.
CREATE TABLE t USING parquet AS SELECT id % 4 AS g, id * 37 % 41 AS o, IF(id % 3 = 0, NULL, id) AS x, 's' || id AS s FROM range(40);
SELECT g, collect_list(o) FROM (SELECT * FROM t DISTRIBUTE BY g SORT BY g, o) GROUP BY g;
SELECT g, first(x), first(x, true), last(x), last(x, true), first(s), last(s) FROM (SELECT * FROM t DISTRIBUTE BY g SORT BY g, o DESC) GROUP BY g;
SELECT g, max_by(x, o), min_by(s, o), max_by(s, x), min_by(o, NULLIF(g, g)) FROM t GROUP BY g;

-- case: percentile_interpolation
-- Exact percentiles interpolate with a full-precision weight and honour frequencies.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (0, 1), (9000000, 2), (27000001, 1), (NULL, 3) AS v(x, f);
-- spark: ObjectHashAggregate
SELECT percentile(x, 0.1234567891), percentile(x, array(0, 0.7777777, 1)), percentile(x, 0.3, f), median(x), percentile_disc(0.4) WITHIN GROUP (ORDER BY x DESC) FROM t;

-- case: grouping_sets_and_odd_keys
-- A repeated grouping set repeats its rows, and a NULL key stays distinct from a subtotal's NULL. A
-- key may be an untyped NULL, or a copy of another key.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (1, 'p', 10), (1, NULL, 20), (NULL, 'p', 30), (NULL, NULL, 40) AS v(a, b, x);
SELECT a, b, grouping_id(), sum(x), count(a), count(DISTINCT b) FROM t GROUP BY CUBE (a, b);
SELECT a, sum(x) FROM t GROUP BY GROUPING SETS ((a), (a), ());
SELECT a, c, n, max(n), count(n), count(*) FROM (SELECT a, a AS c, NULL AS n FROM t) GROUP BY a, c, n;

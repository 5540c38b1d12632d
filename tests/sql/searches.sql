-- case: constant_collections_are_hashed
CREATE TABLE t USING parquet AS
SELECT IF(id % 13 = 0, NULL, id) AS n, IF(id % 11 = 0, NULL, 'a longer key ' || id) AS s,
       element_at(array(0D, -0D, double('NaN'), 2.5D, 40D, NULL), int(1 + id % 6)) AS d
FROM range(0, 90, 1, 1);
SELECT n, map_from_arrays(sequence(0L, 49L), sequence(100L, 149L))[n] FROM t;
SELECT n, array_position(concat(sequence(20L, 49L), array(NULL), sequence(10L, 29L)), n) FROM t;
SELECT n, array_contains(sequence(20L, 49L), n), array_contains(concat(sequence(20L, 49L), array(NULL)), n) FROM t;
SELECT s, array_position(transform(sequence(0, 40), x -> 'a longer key ' || x % 30), s) FROM t;
SELECT d, array_position(concat(array(NULL, -0D, double('NaN')), array_repeat(2.5D, 20), array(0D)), d) FROM t;
SELECT n, array_position(array_repeat(array(3L, NULL), 20), array(n, NULL)) FROM t;

-- case: arrays_are_searched_in_place
CREATE TABLE t USING parquet AS
SELECT id, IF(id % 9 = 0, NULL, transform(sequence(0, int(id)), x -> IF(x % 70 = 69, NULL, x % 50))) AS a,
       IF(id % 7 = 0, NULL, int(id * 3 % 60)) AS v
FROM range(0, 150, 1, 1);
SELECT id, array_contains(a, v), array_position(a, v), array_contains(a, 49) FROM t;
SELECT id, array_position(transform(a, x -> x > 30), v > 30), array_position(transform(a, x -> x * 1.5E20BD), v * 1.5E20BD) FROM t;
SELECT id, array_position(transform(a, x -> repeat('ab', x)), repeat('ab', v)) FROM t;
SELECT id, slice(a, v - 30, 4), slice(a, -2147483648, 3), slice(a, 2147483647, 2147483647) FROM t WHERE v <> 30;
SELECT id, exists(a, x -> x = v), forall(a, x -> x <> v), exists(a, x -> x > 99), forall(a, x -> x < 99) FROM t;
SELECT id, exists(a, x -> 100 div (20 - x) = 100), forall(a, x -> 100 div (20 - x) < 100) FROM t;
-- raises: DIVIDE_BY_ZERO
SELECT id, exists(a, x -> 100 div (20 - x) = -100) FROM t;

-- case: in_many_floating_point_numbers
CREATE TABLE t USING parquet AS
SELECT d, float(d) AS f FROM VALUES (0D), (-0D), (double('NaN')), (2.5D), (0.1D), (77D), (NULL) AS t(d);
SELECT d, d IN (0D, 1D, 2.5D, 3D, 4D, 5D, 6D, 7D, 8D, 9D, 10D, double('NaN')) FROM t;
SELECT d, d IN (-0D, 1D, 0.1D, 3D, 4D, 5D, 6D, 7D, 8D, 9D, 10D, NULL) FROM t;
SELECT f, f IN (0F, 1F, 0.1F, 3F, 4F, 5F, 6F, 7F, 8F, 9F, 10F, float('NaN')) FROM t;

-- case: semi_joins_stop_at_the_first_match
CREATE TABLE l USING parquet AS SELECT id % 3 AS k, id AS v FROM range(0, 5000, 1, 1);
CREATE TABLE r USING parquet AS SELECT id % 2 AS k, id AS w FROM range(0, 12000, 1, 1);
SELECT /*+ BROADCAST(r) */ count(*), sum(v) FROM l SEMI JOIN r ON l.k = r.k AND v * 5 % 13001 = w;
SELECT /*+ BROADCAST(r) */ v FROM l ANTI JOIN r ON l.k = r.k AND v * 3 < w;
SELECT /*+ MERGE(r) */ v FROM l ANTI JOIN r ON l.k = r.k AND v * 3 < w;
SELECT /*+ BROADCAST(r) */ count(*) FROM l SEMI JOIN r ON l.k = r.k AND (v + 1) * 1000 div (w - 11990) > 0;
-- raises: DIVIDE_BY_ZERO
SELECT /*+ BROADCAST(r) */ count(*) FROM l SEMI JOIN r ON l.k = r.k AND (v + 1) * 1000 div (w - 11990) < 0;

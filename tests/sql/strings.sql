-- case: invalid_utf8_survives
-- Bytes that are not UTF-8 stay unchanged through a scan, an exchange, grouping, sorting and
-- concatenation.
CREATE TABLE t USING parquet AS SELECT id, b, CAST(b AS STRING) AS s FROM VALUES (1, X'FE'), (2, X'FD'), (3, X'61C3'), (4, X'A9'), (5, X'EDB080'), (6, X'EFBFBD'), (7, X'FE'), (8, X'C080') AS v(id, b);
SELECT /*+ REPARTITION(3, s) */ id, hex(s), hex(CAST(b AS STRING)), hex(s || s), octet_length(s) FROM t;
SELECT hex(s), count(*) FROM t GROUP BY s;
SELECT id FROM t ORDER BY s, id;
SELECT a.id, b.id FROM t a JOIN t b ON a.s = CAST(b.b AS STRING);

-- case: invalid_utf8_functions
-- String functions step through invalid UTF-8 by each lead byte's length, and only the validating
-- functions reject it.
CREATE TABLE t USING parquet AS SELECT id, CAST(b AS STRING) AS s FROM VALUES (1, X'78FE79'), (2, X'78E28279'), (3, X'A9A978'), (4, X'F09F7879'), (5, X'78C3A979') AS v(id, b);
SELECT id, length(s), hex(substring(s, 2, 1)), hex(upper(s)), instr(s, 'y'), s LIKE 'x_y', contains(s, 'y'), hex(trim(s)) FROM t;
-- raises on 3.5: UNRESOLVED_ROUTINE
SELECT id, is_valid_utf8(s), hex(make_valid_utf8(s)), hex(try_validate_utf8(s)) FROM t;
-- raises: INVALID_UTF8_STRING
-- raises on 3.5: UNRESOLVED_ROUTINE
SELECT validate_utf8(s) FROM t WHERE id = 1;

-- case: collated_keys
-- Grouping, joining, sorting and window partitioning use the collation of their keys.
-- ends on 3.5: it has no collations
CREATE TABLE t (id INT, s STRING COLLATE UTF8_LCASE) USING parquet;
INSERT INTO t VALUES (1, 'oak'), (2, 'Elm'), (3, 'OAK'), (4, 'elm'), (5, 'ash'), (6, 'Oak'), (7, NULL);
-- spark: Exchange, Sort, SortAggregate
SELECT lower(s), count(*), min(id) FROM t GROUP BY s;
-- spark: callback
SELECT /*+ BROADCAST(b) */ a.id, b.id FROM t a JOIN t b ON a.s = b.s;
-- spark: callback
SELECT /*+ MERGE(b) */ a.id, b.id FROM t a JOIN t b ON a.s = b.s;
-- spark: Exchange, Project, Sort, Window
SELECT id, count(*) OVER (PARTITION BY s) FROM t ORDER BY s, id;
-- spark: Exchange, Sort, SortAggregate
SELECT count(DISTINCT s), lower(min(s)), lower(max(s)) FROM t;

-- case: char_and_varchar
-- CHAR values are padded by characters and compared as padded, while VARCHAR keeps trailing spaces
-- significant.
CREATE TABLE t (id INT, c CHAR(4), w CHAR(6), v VARCHAR(4), s STRUCT<c:CHAR(3)>) USING parquet;
INSERT INTO t VALUES (1, 'ab', 'ab', 'ab', named_struct('c', 'a')), (2, '\u00e9\u4e2d', 'x', 'ab ', NULL), (3, '', '', '', named_struct('c', NULL)), (4, 'e\u0301', 'abcdef', 'abcd  ', named_struct('c', '\U0001F34E')), (5, NULL, NULL, NULL, NULL);
SELECT id, c || '|', length(c), octet_length(c), v || '|', s.c || '|' FROM t;
SELECT id, c = 'ab', c = 'ab      ', c = w, c = v, v = 'ab', c IN ('ab', ''), c LIKE 'ab' FROM t;
SELECT a.id, b.id FROM t a JOIN t b ON a.c = b.w;

-- case: substring_positions
-- Position zero acts as one, negative positions count from the end, and extreme lengths do not
-- overflow.
CREATE TABLE t USING parquet AS SELECT 'a\u00f1b\U0001F34Ec' AS s, p, n FROM VALUES (0), (2), (-2), (-7), (9), (-2147483648) AS a(p) CROSS JOIN VALUES (0), (3), (-1), (2147483647), (NULL) AS b(n);
-- spark: callback
SELECT p, n, substring(s, p, n), substring(s, p), hex(substring(binary(s), p, n)) FROM t;
-- spark: callback
SELECT n, left(s, n), right(s, n), substring_index(s, 'b', n), locate('b', s, n), locate('', s, n) FROM t WHERE p = 0;

-- case: replace_and_translate
-- An empty search string replaces nothing, and translate works on code points with the first
-- mapping winning.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES ('melon', '', '+'), ('', '', '+'), ('aaaa', 'aa', 'a'), ('melon', 'lme', '1'), ('melon', 'mm', '12'), ('o\u0308l', 'o', 'u'), ('melon', 'e', chr(0)), ('melon', 'e', NULL) AS v(s, f, r);
SELECT s, f, hex(replace(s, f, r)), replace(s, f), replace(s, '', '#') FROM t;
-- spark: callback
SELECT s, f, hex(translate(s, f, r)), trim(BOTH f FROM s), split_part(s, f, 1), split_part(s, f, -1) FROM t;

-- case: concatenation_with_nulls
-- concat_ws skips NULL items and flattens arrays but is NULL for a NULL separator; binary concat
-- keeps its bytes.
CREATE TABLE t (sep STRING, s STRING, a ARRAY<STRING>, b BINARY) USING parquet;
INSERT INTO t VALUES ('-', 'p', array('q', NULL, ''), X'F801'), (NULL, 'p', array('q'), X''), ('-', NULL, NULL, NULL), ('', '', array(), X'90');
SELECT concat_ws(sep, s, a, NULL, s), concat_ws(sep), concat_ws(NULL, s), concat(s, sep), hex(concat(b, b)) FROM t;
SET spark.sql.function.concatBinaryAsString=true;
SELECT hex(concat(b, b)), length(concat(b, b)) FROM t;

-- case: translate_to_nul
-- Translating to NUL deletes the character before Spark 4.3, and replaces it with NUL from 4.3 on.
-- spark: callback
SELECT hex(translate(concat('abc', id), 'abc', concat('x', char(0)))) FROM range(2);

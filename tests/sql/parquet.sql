-- Some cases read files with a schema other than the one they were written with. To do that without
-- naming a path, a temporary view keeps the analysed plan of a table. The table is then dropped and
-- created again with different columns.

-- case: added_columns_and_defaults
-- Older files show a new column's default, or NULL, while a stored NULL stays NULL; filters see the
-- same values.
CREATE TABLE t (id INT) USING parquet;
INSERT INTO t VALUES (1), (2);
ALTER TABLE t ADD COLUMNS (plain STRING, n INT DEFAULT 42, d DECIMAL(20,2) DEFAULT 1.5, a ARRAY<INT> DEFAULT array(1, 2), dt DATE DEFAULT DATE'2030-05-06');
INSERT INTO t VALUES (3, 'p', NULL, NULL, NULL, NULL);
ALTER TABLE t ALTER COLUMN n SET DEFAULT 7;
INSERT INTO t (id) VALUES (4);
SELECT id, plain, n, a, dt FROM t;
SELECT id FROM t WHERE n = 42;
SELECT id FROM t WHERE plain IS NULL AND n IS NOT NULL;
SELECT count(plain), sum(n), count(*) FROM t;
-- ends on 3.5: its reader fails on the default of a wide decimal
SELECT * FROM t;

-- case: type_widening
-- Files with narrower types are read as wider ones, also in nested fields and under filters beyond
-- the narrow range.
-- ends on 3.5: it refuses to widen types, where Bellows reads them as Spark 4 does
SET spark.sql.legacy.storeAnalyzedPlanForView=true;
CREATE TABLE t (b INT, i BIGINT, j DOUBLE, f DOUBLE, d DECIMAL(25,4), n DECIMAL(12,2), dt TIMESTAMP_NTZ, a ARRAY<BIGINT>) USING parquet;
CREATE TEMPORARY VIEW wide AS SELECT * FROM t;
DROP TABLE t;
CREATE TABLE t (b TINYINT, i INT, j INT, f FLOAT, d DECIMAL(7,2), n INT, dt DATE, a ARRAY<INT>) USING parquet;
INSERT INTO t VALUES (-128, 2147483647, -5, 0.1, -12345.67, 99, DATE'1965-03-04', array(1, NULL)), (NULL, -1, NULL, NULL, 0.01, NULL, NULL, NULL);
REFRESH TABLE wide;
SELECT * FROM wide;
SELECT i FROM wide WHERE i < 5000000000;
SELECT d FROM wide WHERE d = 0.01;

-- case: column_name_case
-- By default, file columns are matched by name in any case and order. With spark.sql.caseSensitive,
-- a column whose case differs reads as NULL.
SET spark.sql.legacy.storeAnalyzedPlanForView=true;
CREATE TABLE t (id INT, qty INT, `größe` INT, s STRUCT<inner:INT>) USING parquet;
CREATE TEMPORARY VIEW lowered AS SELECT * FROM t;
DROP TABLE t;
CREATE TABLE t USING parquet AS SELECT named_struct('INNER', int(id)) AS S, int(id * 10) AS QTY, int(id) AS id, 5 AS `GRÖßE` FROM range(4);
REFRESH TABLE lowered;
SELECT * FROM lowered;
SELECT id FROM lowered WHERE qty > 10 AND s.inner < 3;
SET spark.sql.caseSensitive=true;
SELECT * FROM lowered;

-- case: ambiguous_file_columns
-- Reading one of two file columns that differ only in case throws, unless spark.sql.caseSensitive
-- is on.
SET spark.sql.legacy.storeAnalyzedPlanForView=true;
CREATE TABLE t (id INT, val INT) USING parquet;
CREATE TEMPORARY VIEW one AS SELECT * FROM t;
DROP TABLE t;
SET spark.sql.caseSensitive=true;
CREATE TABLE t USING parquet AS SELECT 1 AS id, 2 AS VAL, 3 AS val;
REFRESH TABLE one;
SELECT id, val FROM one;
SET spark.sql.caseSensitive=false;
SELECT id FROM one;
-- raises: FAILED_READ_FILE.NO_HINT
-- raises on 3.5: _LEGACY_ERROR_TEMP_2093
SELECT val FROM one;

-- case: partition_values_with_odd_characters
-- Partition strings come back unescaped exactly once, and NULL and the empty string both read as
-- NULL.
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT * FROM VALUES (1, 'two words'), (2, 'x/y=z'), (3, '50%'), (4, '%41'), (5, 'p+q'), (6, 'a:b#c?'), (7, ''), (8, NULL), (9, '007'), (10, 'null'), (11, '[*]') AS v(id, p);
SELECT id, p, p IS NULL FROM t;
SELECT id FROM t WHERE p IN ('%41', 'x/y=z', 'two words') OR p IS NULL;
SELECT p, count(*) FROM t GROUP BY p;

-- case: typed_partition_values
-- Partition columns keep their declared types and positions, and a NULL partition is not zero.
SET spark.sql.session.timeZone=Asia/Tokyo;
CREATE TABLE t (i INT, id INT, d DECIMAL(9,3), ts TIMESTAMP, dt DATE, f BOOLEAN, x DOUBLE) USING parquet PARTITIONED BY (ts, i, d, dt, f, x);
INSERT INTO t (id, i, d, ts, dt, f, x) VALUES (1, -4, 12.5, TIMESTAMP'2027-08-09 01:02:03.456', DATE'1950-01-02', true, double('NaN')), (2, NULL, NULL, NULL, NULL, NULL, NULL), (3, 0, -0.001, TIMESTAMP'1970-01-01 09:00:00', DATE'1970-01-01', false, 1.0E10D);
SELECT id, i, d, unix_micros(ts), dt, f, x FROM t;
SELECT count(i), sum(d), max(ts) FROM t;
SELECT id FROM t WHERE i = 0 OR id = 1;

-- case: statistics_never_lose_rows
-- Skipping row groups and pages by statistics keeps every matching row, including NULLs, NaNs and
-- negative decimals.
CREATE TABLE t USING parquet OPTIONS ('parquet.block.size' '8192', 'parquet.page.row.count.limit' '50') AS SELECT id, IF(id BETWEEN 500 AND 999, NULL, id div 100) AS n, IF(id % 700 = 3, double('NaN'), id / 2) AS x, CAST(id - 1000 AS DECIMAL(25,2)) AS d, IF(id < 1900, 'k', '\u00e9') || id AS s, array(id, id + 1) AS a FROM range(0, 2000, 1, 1);
SELECT count(*), sum(id), sum(a[1]) FROM t WHERE n IS NULL OR n = 17;
SELECT count(*), sum(id) FROM t WHERE NOT (n <=> 3) AND id BETWEEN 290 AND 520;
SELECT id FROM t WHERE x > 998.5;
SELECT id, s, a FROM t WHERE d BETWEEN -1.5 AND 1 OR s > '\u00e91997';
SELECT count(*) FROM t WHERE s = 'k12' OR n IN (4, NULL);

-- case: physical_encodings
-- Timestamp units, the legacy layout and second-version pages all read back as the same values.
CREATE TABLE t (id INT, ts TIMESTAMP, d DECIMAL(8,2), a ARRAY<TIMESTAMP>, m MAP<STRING,SMALLINT>) USING parquet;
CREATE TEMPORARY VIEW src AS SELECT timestamp(s) AS ts, CAST(-length(s) / 8 AS DECIMAL(8,2)) AS d, array(timestamp(s), NULL) AS a, map('k', smallint(-length(s))) AS m FROM VALUES ('9999-12-31 23:59:59.999999'), ('1600-01-01 00:00:00.5'), ('1969-12-31 23:59:59.9995'), (NULL) AS v(s);
INSERT INTO t SELECT 1, * FROM src;
SET spark.sql.parquet.outputTimestampType=TIMESTAMP_MILLIS;
INSERT INTO t SELECT 2, * FROM src;
SET spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS;
SET spark.sql.parquet.writeLegacyFormat=true;
INSERT INTO t SELECT 3, * FROM src;
SET spark.sql.parquet.writeLegacyFormat=false;
SET parquet.writer.version=v2;
SET parquet.enable.dictionary=false;
INSERT INTO t SELECT 4, * FROM src;
-- spark: callback
SELECT id, string(ts), d, string(a), m FROM t;
SELECT id, d FROM t WHERE ts > TIMESTAMP'1969-12-31 23:59:59.9992' AND d < 0;

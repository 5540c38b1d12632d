-- case: wide_multiply
-- A product whose exact value needs more than 128 bits is still rounded correctly into the result
-- type.
CREATE TABLE t USING parquet AS SELECT CAST(a AS DECIMAL(38,30)) AS a, CAST(b AS DECIMAL(38,30)) AS b FROM VALUES ('87654321.123456789012345678901234567891', '76543210.987654321098765432109876543219'), ('-99999999.999999999999999999999999999999', '99999999.999999999999999999999999999999'), ('5E-30', '0.1'), ('5E-11', '-1E-11'), (NULL, '1') AS v(a, b);
SELECT a * b, a * a, typeof(a * b) FROM t;
SELECT a + b, a - b, a * 3, a * 0.5 FROM t;

-- case: wide_divide
-- Division rescales the dividend past 128 bits when the divisor has a large scale and rounds half
-- up.
CREATE TABLE t USING parquet AS SELECT CAST(a AS DECIMAL(20,0)) AS a, CAST(b AS DECIMAL(38,38)) AS b, CAST(c AS DECIMAL(38,10)) AS c FROM VALUES ('73519284650192837465', '0.73125098761234509876123450987612345098', '3'), ('-1', '0.99999999999999999999999999999999999999', '200000000'), ('2', '-3E-20', '-7'), ('0', '0.5', '1E-10') AS v(a, b, c);
SELECT a / b, typeof(a / b), a / c, c / b FROM t;
SELECT a % c, c % b, b % c, pmod(a, c), c div 0.7 FROM t;

-- case: precision_loss_setting
-- Turning precision loss off changes the result scale and makes more results overflow.
SET spark.sql.ansi.enabled=false;
CREATE TABLE t (a DECIMAL(38,18), b DECIMAL(30,12)) USING parquet;
INSERT INTO t VALUES (1.000000000000000007, 3.000000000001), (123456789012.5, 98765.4321), (-0.000000000000000001, 7);
SELECT a * b, a / b, a + b, typeof(a * b), typeof(a / b) FROM t;
SET spark.sql.decimalOperations.allowPrecisionLoss=false;
SELECT a * b, a / b, a + b, typeof(a * b), typeof(a / b) FROM t;

-- case: nested_expression_types
-- Every step of a decimal expression is rounded to its own type, including steps with tiny
-- literals.
CREATE TABLE t (v DECIMAL(21,0), w DECIMAL(9,3), n BIGINT) USING parquet;
INSERT INTO t VALUES (0, 0, 1), (7, 1.125, 3), (123456789012345678901, -999999.999, 41);
SELECT v / (v + 0.000003), typeof(v / (v + 0.000003)), w / (w + 0.000000002) FROM t;
SELECT (w * 0.25 + n * 1.5) / 3.0 / n / (2.0 + 1.7 * 1.7 / n), w / 7 * 7, -w * n + 1 FROM t;

-- case: average_digits
-- A decimal average has four more digits of scale, all significant. Spark averages low-precision
-- decimals as doubles.
CREATE TABLE t USING parquet AS SELECT id % 7 AS g, CAST(id * id / 977.0 AS DECIMAL(38,18)) AS wide, CAST((id * 37 % 101) / 64.0 AS DECIMAL(9,2)) AS small, CAST(id / 3.0 AS DECIMAL(16,5)) AS mid FROM range(223);
SELECT g, avg(wide), avg(small), avg(mid), avg(-small) FROM t GROUP BY g;
SELECT avg(wide), avg(small), avg(mid), avg(DISTINCT small), sum(small), sum(wide) FROM t;

-- case: sum_and_average_overflow
-- A decimal sum that overflows, within a task or only in the final merge, throws or becomes NULL.
-- Later rows do not undo the overflow.
CREATE TABLE t (g INT, d DECIMAL(38,0)) USING parquet;
INSERT INTO t VALUES (1, 60000000000000000000000000000000000000), (2, 4), (3, NULL);
INSERT INTO t VALUES (1, 70000000000000000000000000000000000000), (2, 5), (1, 1);
-- raises: ARITHMETIC_OVERFLOW
SELECT g, sum(d) FROM t GROUP BY g;
SELECT g, try_sum(d), try_avg(d) FROM t GROUP BY g;
SET spark.sql.ansi.enabled=false;
SELECT g, sum(d), avg(d) FROM t GROUP BY g;
SELECT sum(d), avg(d), count(d) FROM t;

-- case: average_of_nothing
-- The sum and average of empty or all-NULL input are NULL under ANSI, and are not mistaken for an
-- overflow.
CREATE TABLE t (g INT, a DECIMAL(38,4), b DECIMAL(7,2)) USING parquet;
SELECT avg(a), sum(a), avg(b), sum(b) FROM t;
INSERT INTO t VALUES (1, NULL, NULL), (2, NULL, NULL);
SELECT avg(a), sum(a), avg(b), sum(b), try_avg(a) FROM t;
INSERT INTO t VALUES (2, 1.5, 2.5);
SELECT g, avg(a), sum(a), avg(b), sum(b) FROM t GROUP BY g;

-- case: integral_divide_minimum
-- The minimum BIGINT div -1 throws under ANSI and wraps otherwise. Narrower integers are widened
-- first, and decimals wrap.
CREATE TABLE t (l BIGINT, i INT, d DECIMAL(22,0), n INT) USING parquet;
INSERT INTO t VALUES (-9223372036854775808, -2147483648, -9223372036854775808, -1), (-17, -17, -17, 5), (17, 17, 17, -5), (NULL, NULL, NULL, -1);
-- raises: ARITHMETIC_OVERFLOW
SELECT l div n FROM t;
SELECT i div n, d div n FROM t;
SET spark.sql.ansi.enabled=false;
SELECT l div n, i div n, d div n, l div (n - n) FROM t;

-- case: remainder_signs_and_minimum
-- The remainder takes the dividend's sign, the minimum modulo -1 is zero, and pmod follows its own
-- formula.
CREATE TABLE t (b TINYINT, i INT, l BIGINT, n TINYINT) USING parquet;
INSERT INTO t VALUES (-128, -2147483648, -9223372036854775808, -1), (-11, -11, -11, 4), (11, 11, 11, -4), (-11, -11, -11, -4), (127, 2147483647, 9223372036854775807, -128), (-1, -1, -1, 127);
SELECT b, n, b % n, i % n, l % n FROM t;
SELECT b, n, pmod(b, n), pmod(i, n), pmod(l, n), pmod(i, -2147483648), pmod(l, 9223372036854775807) FROM t;

-- case: divide_by_negative_zero
-- A divisor of -0.0 counts as zero, so the quotient is an error or NULL and never an infinity.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (4.0D, double('-0.0')), (double('NaN'), double('-0.0')), (4.0D, 4.9E-324D), (0.0D, -2.0D) AS v(a, b);
-- raises: DIVIDE_BY_ZERO
SELECT a / b FROM t;
SELECT a, b, try_divide(a, b) FROM t;
SET spark.sql.ansi.enabled=false;
SELECT a, b, a / b, a % b, float(a) / float(b) FROM t;

-- case: round_integer_negative_scale
-- Rounding an integer to a negative scale can overflow its type, which throws under ANSI and wraps
-- otherwise.
CREATE TABLE t (b TINYINT, i INT, l BIGINT) USING parquet;
INSERT INTO t VALUES (126, 2147483646, 7100000000000000000), (-45, -250, -6200000000000000000), (35, 350, 4999999999999999999), (NULL, NULL, NULL);
-- raises: ARITHMETIC_OVERFLOW
SELECT round(b, -1) FROM t;
-- raises: ARITHMETIC_OVERFLOW
SELECT round(l, -19) FROM t;
-- spark: callback
SELECT round(l, -20), round(l, -45), round(i, -2), bround(i, -2), round(b, -3), round(i, 2) FROM t;
SET spark.sql.ansi.enabled=false;
SELECT round(b, -1), round(i, -1), round(l, -19), bround(b, -1), bround(l, -19) FROM t;

-- case: negate_and_abs_minimum
-- Negating the smallest integer throws under ANSI, but not where that row has been turned into
-- NULL.
CREATE TABLE t (s SMALLINT, i INT, l BIGINT, keep BOOLEAN) USING parquet;
INSERT INTO t VALUES (-32768, -2147483648, -9223372036854775808, false), (-6, -6, -6, true), (NULL, NULL, NULL, true);
-- raises: ARITHMETIC_OVERFLOW
SELECT -l FROM t;
-- raises: ARITHMETIC_OVERFLOW
SELECT abs(i) FROM t;
-- raises: ARITHMETIC_OVERFLOW
-- raises on 3.5: _LEGACY_ERROR_TEMP_2043
SELECT -s FROM t;
SELECT -nullif(l, -9223372036854775808), abs(IF(keep, i, NULL)), -(i + IF(keep, 0, NULL)), (l * IF(keep, 1, NULL)) - 1 FROM t;
SET spark.sql.ansi.enabled=false;
SELECT -s, -i, -l, abs(s), abs(i), abs(l) FROM t;

-- case: overflow_per_width_and_mode
-- Each integer width overflows at its own limit, with its own error condition, and try_ forms give
-- NULL.
CREATE TABLE t (b TINYINT, s SMALLINT, i INT, l BIGINT) USING parquet;
INSERT INTO t VALUES (100, 20000, 2000000000, 9000000000000000000), (-3, -3, -3, -3);
-- raises: BINARY_ARITHMETIC_OVERFLOW
SELECT b + b FROM t;
-- raises: ARITHMETIC_OVERFLOW
SELECT i * i FROM t;
SELECT try_add(b, b), try_multiply(s, s), try_subtract(-i, i), try_add(l, l), b + s, i + 1L FROM t;
SET spark.sql.ansi.enabled=false;
SELECT b + b, s * s, -i - i, l + l, l * l FROM t;

-- case: signum_atan2_and_ceiling_at_zero
-- Signed zeros, NaN and huge values go through signum, atan2, ceil and floor by the JVM's rules.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (0.0D), (double('-0.0')), (-0.3D), (1.0E30D), (double('NaN')), (double('-Infinity')), (NULL) AS v(x);
-- raises on 4.3: ARITHMETIC_OVERFLOW
SELECT x, signum(x), rint(x), ceil(x), floor(x), abs(x), -x FROM t;
SELECT a.x, b.x, atan2(a.x, b.x) FROM t a CROSS JOIN t b;

-- case: truncate_across_offset_changes
-- Truncation uses the zone offset at the truncated time, and distinguishes the two occurrences of
-- an hour that repeats when the clocks go back.
CREATE TABLE t USING parquet AS SELECT timestamp(s) AS ts FROM VALUES ('2021-10-31 00:40:00Z'), ('2021-10-31 01:40:00Z'), ('2021-03-28 01:10:00Z'), ('2021-12-09 12:00:00Z'), ('2017-10-15 15:00:00Z'), ('1890-05-05 05:05:05.5Z') AS v(s);
SET spark.sql.session.timeZone=Europe/Paris;
SELECT unix_micros(ts), unix_micros(date_trunc('MINUTE', ts)), unix_micros(date_trunc('HOUR', ts)), unix_micros(date_trunc('DAY', ts)), unix_micros(date_trunc('WEEK', ts)), unix_micros(date_trunc('QUARTER', ts)) FROM t;
SELECT date_trunc('MONTH', ts) AS m, count(*) FROM t GROUP BY m ORDER BY m;
SET spark.sql.session.timeZone=America/Sao_Paulo;
-- spark: callback
SELECT unix_micros(ts), string(date_trunc('DAY', ts)), string(timestamp(date(ts))), date_trunc('fortnight', ts) FROM t;

-- case: gaps_and_overlaps
-- A local time in a gap moves forward by the gap's length, and an ambiguous one takes the earlier
-- offset.
CREATE TABLE t USING parquet AS SELECT s, CAST(s AS TIMESTAMP_NTZ) AS n FROM VALUES ('2022-03-13 02:20:00'), ('2022-11-06 01:20:00'), ('2022-10-02 02:10:00'), ('2022-04-03 01:45:00'), ('2011-12-30 10:00:00') AS v(s);
SET spark.sql.session.timeZone=America/Toronto;
-- spark: callback
SELECT s, unix_seconds(timestamp(s)), unix_seconds(timestamp(n)), unix_timestamp(s), unix_seconds(make_timestamp(year(n), month(n), day(n), hour(n), minute(n), 0)) FROM t;
SET spark.sql.session.timeZone=UTC;
SELECT s, to_utc_timestamp(s, 'Australia/Lord_Howe'), to_utc_timestamp(s, 'Pacific/Apia'), convert_timezone('America/Toronto', 'Asia/Kathmandu', n) FROM t;

-- case: far_years_and_zone_spellings
-- Daylight saving rules continue into the far future, early years use local mean time, and offsets
-- have several spellings.
CREATE TABLE t USING parquet AS SELECT timestamp(s) AS ts FROM VALUES ('2045-07-01 03:30:00Z'), ('2150-07-01 03:30:00Z'), ('9000-07-01 03:30:00Z'), ('1850-07-01 03:30:00Z') AS v(s);
SELECT string(from_utc_timestamp(ts, 'GMT+3')), string(from_utc_timestamp(ts, '-9:30')), string(from_utc_timestamp(ts, 'PST')), string(from_utc_timestamp(ts, 'Etc/GMT+3')) FROM t;
-- raises: INVALID_TIMEZONE
-- spark: Project
-- raises on 3.5: java.time.zone.ZoneRulesException
SELECT from_utc_timestamp(ts, 'Nowhere/Town') FROM t;
SET spark.sql.session.timeZone=America/Toronto;
SELECT string(ts), hour(ts), minute(ts), second(ts), string(date(ts)), from_unixtime(unix_seconds(ts)) FROM t;

-- case: session_zone_applies_to_the_right_types
-- The session zone shifts TIMESTAMP fields and date-to-seconds conversions but never TIMESTAMP_NTZ
-- fields.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (TIMESTAMP_NTZ'2029-12-31 21:15:30.25', TIMESTAMP'2029-12-31 21:15:30.25Z', DATE'2029-12-31', '20291231') AS v(n, ts, d, s);
SET spark.sql.session.timeZone=Asia/Kathmandu;
SELECT hour(n), minute(n), year(n), date(n), string(n), date_trunc('HOUR', n), unix_timestamp(n), date_format(n, 'yyyy-MM-dd HH:mm') FROM t;
SELECT hour(ts), minute(ts), year(ts), date(ts), string(ts), unix_timestamp(d), unix_timestamp(s, 'yyyyMMdd'), ts = n, ts > d, CAST(ts AS TIMESTAMP_NTZ) FROM t;

-- case: very_wide_years
-- Dates reach millions of years, print with a sign past 9999, and overflow when made into
-- timestamps.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (10000), (270000), (400000), (-280000), (0), (5000000) AS v(y);
SELECT y, string(make_date(y, 2, 29)), year(make_date(y, 3, 1)), dayofweek(make_date(y, 3, 1)), weekofyear(make_date(y, 3, 1)), string(last_day(make_date(y, 2, 1))), string(next_day(make_date(y, 1, 1), 'FR')) FROM t;
SELECT y, unix_micros(timestamp(make_date(y, 1, 1))), date_format(make_date(y, 1, 1), 'yyyy-MM-dd'), from_unixtime(y * 10000000L, 'yyyy-MM') FROM t WHERE abs(y) < 290000;
-- raises: java.lang.ArithmeticException
SELECT string(CAST(make_date(y, 1, 1) AS TIMESTAMP_NTZ)) FROM t WHERE y = 400000;

-- case: invalid_date_parts
-- NULL parts give NULL, while an impossible date or an untrimmed day name throws under ANSI and is
-- NULL otherwise.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (1, 2031, 4, 30, 'tue'), (2, 2031, NULL, 3, NULL), (3, 2031, 4, 31, 'WE'), (4, 2031, 13, 1, 'Thursday'), (5, 2031, 1, 1, 'FR ') AS v(id, y, m, d, w);
-- spark: callback
SELECT id, make_date(y, m, d), next_day(DATE'2031-04-01', w) FROM t WHERE id < 3;
-- raises: DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION
-- raises on 3.5: _LEGACY_ERROR_TEMP_2000
-- raises on 4.0: DATETIME_FIELD_OUT_OF_BOUNDS
-- raises on 4.3: DATETIME_FIELD_OUT_OF_BOUNDS.WITHOUT_SUGGESTION
SELECT make_date(y, m, d) FROM t WHERE id = 3;
-- raises: ILLEGAL_DAY_OF_WEEK
-- spark: callback
-- raises on 3.5: _LEGACY_ERROR_TEMP_2000
SELECT next_day(DATE'2031-04-01', w) FROM t;
SET spark.sql.ansi.enabled=false;
-- spark: callback
SELECT id, make_date(y, m, d), next_day(DATE'2031-04-01', w), make_timestamp(y, m, d, 23, 59, 60) FROM t;

-- case: legacy_calendar_files
-- Dates and timestamps written in the hybrid calendar are rebased file by file, before any filter
-- sees them.
CREATE TABLE t (id INT, d DATE, ts TIMESTAMP, a ARRAY<DATE>) USING parquet;
INSERT INTO t VALUES (1, DATE'1215-06-15', TIMESTAMP'1215-06-15 09:00:00', array(DATE'0800-12-25'));
SET spark.sql.parquet.datetimeRebaseModeInWrite=LEGACY;
SET spark.sql.parquet.int96RebaseModeInWrite=LEGACY;
INSERT INTO t VALUES (2, DATE'1215-06-15', TIMESTAMP'1215-06-15 09:00:00', array(DATE'0800-12-25')), (3, DATE'1582-10-04', TIMESTAMP'1899-12-31 23:59:59', NULL);
SET spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS;
INSERT INTO t VALUES (4, DATE'0001-01-01', TIMESTAMP'1215-06-15 09:00:00', array(DATE'2001-01-01'));
-- spark: callback
SELECT id, string(d), string(ts), string(a) FROM t;
SELECT id FROM t WHERE d = DATE'1215-06-15';
SELECT id FROM t WHERE ts = TIMESTAMP'1215-06-15 09:00:00';

-- case: an_invalid_literal_pattern_or_zone_raises_before_any_row
-- raises: INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_PATTERN_RECOGNITION
-- spark: Project
-- reason: a pattern or a time zone is invalid
SELECT 1 div id, IF(id > 9, unix_timestamp(string(id), 'E, d MMM'), 0) FROM range(3);
-- raises: INVALID_TIMEZONE
-- spark: Project
-- raises on 3.5: java.time.zone.ZoneRulesException
SELECT 1 div id, IF(id > 9, to_utc_timestamp(timestamp(id), 'Nowhere/Town'), NULL) FROM range(3);

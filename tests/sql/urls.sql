-- case: parse_url
SET spark.sql.ansi.enabled=false;
CREATE TABLE t USING parquet AS SELECT * FROM VALUES ('https://shop.example.com/a/b.html?q=1&ref=x%20y&q=2#top'),
  ('http://localhost:8080'), ('http://a.b?'), ('http://a.b/?ref&xref=1&ref=#'), ('http://a.b#x?ref=1'), ('HTTP://A.B/;c=1/(x)*'),
  ('http://user:pw@a.b/'), ('http://a_b.c/'), ('http://1.2.3.4/x'), ('http://a.1b/x'), ('http://a.b./x'), ('http://-a.b/'),
  ('http://a.b:/x'), ('http://a.b:99999999999/'), ('http://a.b/%zz'), ('http://a.b/a b'), ('http://a.b/[x]'), ('http://a.b/é'),
  ('http://a.b/x#y#z'), ('http:///x'), ('mailto:a@b.c'), ('/x?ref=1'), (''), (NULL) v(u);
SELECT u, parse_url(u, 'PROTOCOL'), parse_url(u, 'HOST'), parse_url(u, 'AUTHORITY'), parse_url(u, 'PATH'), parse_url(u, 'FILE'),
  parse_url(u, 'QUERY'), parse_url(u, 'REF'), parse_url(u, 'USERINFO'), parse_url(u, 'QUERY', 'ref'), parse_url(u, 'QUERY', 'q') FROM t;
-- spark: callback
SELECT parse_url(u, 'QUERY', 'r.f'), parse_url(u, 'host') FROM t;
SET spark.sql.ansi.enabled=true;
-- raises: INVALID_URL
SELECT parse_url(u, 'HOST') FROM t;

-- case: url_decode
CREATE TABLE t USING parquet AS SELECT * FROM VALUES ('a+b%2Bc'), ('%C3%a9 é'), ('%ff'), ('%C3'), (''), (NULL), ('%4'), ('%+1') v(s);
SELECT url_decode(s) FROM t WHERE s IS NULL OR s <> '%4';
-- raises: CANNOT_DECODE_URL
SELECT url_decode(s) FROM t;

-- case: everyday_date_patterns
SET spark.sql.legacy.timeParserPolicy=CORRECTED;
SET spark.sql.session.timeZone=Asia/Kathmandu;
CREATE TABLE t USING parquet AS SELECT * FROM VALUES ('3/4/2024'), ('12/31/1999'), ('003/4/2024'), ('2/30/2024'), ('05-Sep-2024'),
  ('05-SEP-2024'), ('05-Sept-2024'), ('2024-03-10T02:30:00.25-08:00'), ('2024-03-10T02:30:00.250Z'), ('2024-03-10T02:30:00.2501Z'),
  ('2024-03-10T02:30:00.250+0800'), (NULL) v(s);
SELECT s, try_to_timestamp(s, 'M/d/yyyy'), try_to_timestamp(s, 'dd-MMM-yyyy'), try_to_timestamp(s, "yyyy-MM-dd'T'HH:mm:ss.SSSXXX") FROM t;
SELECT date_format(timestamp_seconds(id * 300000000 - 2400000000), "yyyy-MM-dd'T'HH:mm:ss.SSSXXX") FROM range(16);

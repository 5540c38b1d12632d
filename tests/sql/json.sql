-- case: duplicate_keys
-- With a repeated key, each JSON function has its own rule for which value wins.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (1, '{"k":10,"k":20}'), (2, '{"k":null,"k":30}'), (3, '{"k":{"p":1},"k":{"q":2}}'), (4, '{"K":1,"k":2}') AS v(id, j);
-- spark on 3.5: callback
SELECT id, get_json_object(j, '$.k'), get_json_object(j, '$.k.q'), from_json(j, 'k INT'), json_object_keys(j) FROM t;
SELECT id, json_tuple(j, 'k', 'K') FROM t;

-- case: extracted_numbers_and_subtrees
-- Extracted numbers and subtrees are written out again by the JSON writer rather than copied as
-- text.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (1, '{"k":0.07182818284590452}'), (2, '{"k":1.50}'), (3, '{"k":2e3}'), (4, '{"k":123456789012345678901234567890}'), (5, '{"k": [ 1.10 , { "z" :\n true } ] }'), (6, r'{"k":{"s":"\u00e9\/\t"}}'), (7, r'{"k":"a\"b\u0041"}'), (8, '{"k":null}'), (9, '{"k":"null"}'), (10, '{"k":-0}'), (11, '{"k":1e999}') AS v(id, j);
SELECT id, get_json_object(j, '$.k'), get_json_object(j, '$.k') IS NULL, get_json_object(j, '$') FROM t;
SELECT id, json_tuple(j, 'k') FROM t;
SELECT id, from_json(j, 'k STRING').k FROM t;

-- case: path_syntax
-- Paths allow spaces, quoted names and wildcards, and an invalid path gives NULL.
CREATE TABLE t USING parquet AS SELECT '{"k":1,"a b":2,"p.q":3,"p":{"q":4},"7":5,"r":[{"x":"u"},{"x":["v","w"]},{"y":0}],"o":[{"x":"u"}]}' AS j, path FROM VALUES ('$. k'), ('$.k '), (' $.k'), ('$.a b'), ('$[\'p.q\']'), ('$.p.q'), ('$[k]'), ('$.7'), ('$.r[*].x'), ('$.o[*].x'), ('$.r[1].x[*]'), ('$.r.x'), ('$.r[9]'), ('$.r[-1]'), ('$.*'), ('$..q'), ('k'), (''), (NULL) AS v(path);
-- spark: callback
SELECT path, get_json_object(j, path) FROM t;
-- spark: callback
SELECT DISTINCT get_json_object(j, '$. k'), get_json_object(j, '$.r[*].x'), get_json_object(j, '$.o[*].x'), get_json_object(j, '$[k]') FROM t;

-- case: tuple_keys_are_plain_names
-- json_tuple takes its keys literally, allows repeated and NULL keys, and outputs a row for any
-- input.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (1, '{"p.q":"flat","p":{"q":"deep"},"r[0]":1,"it\'s":2,"":3}', 'p'), (2, '[1]', 'p'), (3, NULL, 'p'), (4, '{"p":5}', NULL) AS v(id, j, k);
-- spark: callback
SELECT id, x.* FROM t LATERAL VIEW json_tuple(j, 'p.q', 'r[0]', 'it\'s', '', k, 'p', 'p') x AS a, b, c, d, e, f, g;

-- case: to_json_special_values
-- to_json quotes non-finite numbers, escapes control characters and drops NULL fields but not NULL
-- elements.
CREATE TABLE t USING parquet AS SELECT * FROM VALUES (double('NaN'), 'q"\\/', 0.00000001), (double('-Infinity'), chr(1) || chr(127) || '\t', 10.5), (1.0E10D, '\u00e9\U0001F34E', 0), (double('-0.0'), 'Infinity', NULL), (NULL, NULL, NULL) AS v(x, s, d);
-- spark: callback
SELECT to_json(struct(x, s, d, float(x) AS f)), to_json(array(x, NULL)), to_json(map('k', s)) FROM t;
-- spark: callback
SELECT to_json(named_struct('a"b', s, 'b', binary(s), 'ts', timestamp_micros(length(s) * 1500L)), map('ignoreNullFields', 'false')) FROM t;

-- case: to_json_of_struct_keys
-- spark: callback
SELECT to_json(map(named_struct('a', id), id)) FROM range(3);

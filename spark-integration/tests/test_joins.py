"""The join rules change the plans that they should, and never change an answer."""

import random

import pytest

from bellows.compare import plans, session
from bellows.compare.session import Mode, configured
from harness import change_log, oracle

TABLES = {
    "sales": (
        60_000,
        "id, int(id % 300) AS day, IF(id % 97 = 0, NULL, int(id * 7 % 4000)) AS item,"
        " int(id % 13) AS n, int(id * 11 % 4000) AS other",
    ),
    "returns": (30_000, "id * 2 AS sale, int(id * 3 % 300) AS back, int(id % 9) AS reason"),
    "items": (
        4000,
        "int(id) AS key, concat('the brand numbered ', id % 50) AS brand, id % 8 AS kind",
    ),
    "days": (300, "int(id) AS date, int(id div 30) AS month"),
}
# With these limits Spark broadcasts only `days`, and the rules may also broadcast `items`.
LIMITS = {"spark.sql.autoBroadcastJoinThreshold": "4KB", "spark.bellows.maxBroadcastSize": "600KB"}


@pytest.fixture(scope="module")
def tables(application, tmp_path_factory):
    spark, directory = application.newSession(), tmp_path_factory.mktemp("joins")
    for name, (rows, columns) in TABLES.items():
        spark.sql(f"SELECT {columns} FROM range(0, {rows}, 1, 1)").write.parquet(
            str(directory / name)
        )
    spark.read.parquet(str(directory / "sales")).selectExpr("*", "n % 4 AS part").write.partitionBy(
        "part"
    ).parquet(str(directory / "parts"))
    session.register_tables(spark, {name: directory / name for name in [*TABLES, "parts"]})
    for key, value in LIMITS.items():
        spark.conf.set(key, value)
    return spark


def applied_rules(spark, sql):
    return change_log.rules_applied(spark, lambda: spark.sql(sql).collect())


def shuffled_rows(operators):
    return sum(
        operator.metrics["writtenRows"]
        for operator in operators
        if operator.kind == "BellowsExchange"
    )


FEW_SALES = "(SELECT * FROM sales WHERE day = 3)"
TOTALS = "(SELECT item, sum(n) AS total FROM sales GROUP BY item)"
FEW_ITEMS = "(SELECT * FROM items WHERE kind = 3 AND brand LIKE '%3')"
EXAMPLES = {
    "ReorderJoins": """SELECT sum(n), max(reason) FROM sales JOIN returns ON id = sale
        JOIN days ON day = date WHERE month = 3""",
    "PostponeLookups": """SELECT sum(n), max(reason) FROM sales LEFT JOIN returns ON id = sale
        JOIN days ON day = date WHERE month = 3""",
    "BroadcastSmallSide": "SELECT kind, sum(n) FROM sales JOIN items ON item = key GROUP BY kind",
    "SmallSideFirst": f"SELECT count(*), sum(a.n) FROM {FEW_SALES} a JOIN sales b USING (id)",
    "DistinctBeforeShuffle": "SELECT sum(back) FROM returns SEMI JOIN sales ON back = day",
    "FilterByKeys": f"SELECT count(*), max(b.n) FROM {FEW_SALES} a LEFT JOIN sales b USING (id)",
    "FilterBeforeAggregate": f"SELECT sum(total) FROM {FEW_ITEMS} JOIN {TOTALS} b ON item = key",
}


@pytest.mark.parametrize(("rule", "sql"), EXAMPLES.items(), ids=EXAMPLES)
def test_a_rule_shuffles_fewer_rows_and_can_be_switched_off(tables, rule, sql):
    reference = oracle.Reference(tables, sql)
    assert rule in applied_rules(tables, sql)
    with_rule = shuffled_rows(reference.check(Mode.JIT.settings).operators)
    excluded = {"spark.bellows.excludedRules": rule}
    assert with_rule < shuffled_rows(reference.check(excluded).operators) / 1.3
    with configured(tables, excluded):
        assert rule not in applied_rules(tables, sql)


@pytest.mark.parametrize("sql", EXAMPLES.values(), ids=EXAMPLES)
@pytest.mark.parametrize(
    "settings",
    [
        {"spark.sql.adaptive.enabled": "false"},
        {"spark.sql.exchange.reuse": "false"},
        {"spark.bellows.excludedOperators": "BroadcastHashJoin,Exchange"},
        {"spark.bellows.excludedRules": "BroadcastSmallSide,FilterByKeys"},
    ],
    ids=str,
)
def test_any_mix_of_settings_gives_the_same_answer(tables, sql, settings):
    checked = oracle.Reference(tables, sql).check(settings, [oracle.ANY_OPERATOR])
    assert "Await" not in plans.final_plan_text(checked.frame)


@pytest.mark.parametrize("rule", [rule for rule in EXAMPLES if rule != "DistinctBeforeShuffle"])
def test_a_join_hint_is_respected(tables, rule):
    hinted = EXAMPLES[rule].replace("SELECT", "SELECT /*+ MERGE(returns, items, b) */", 1)
    assert rule not in applied_rules(tables, hinted)


def test_waiting_for_a_side_that_has_already_run(tables):
    """The subquery runs the same exchange that SmallSideFirst later makes the join wait for."""
    joined = f"FROM sales b JOIN {FEW_SALES} a USING (id)"
    oracle.check(tables, f"SELECT max(b.n) {joined} WHERE b.day < (SELECT count(b.n) {joined})")


@pytest.mark.parametrize(
    "few",
    [
        "(SELECT * FROM sales WHERE day = 3 LIMIT 999)",
        "(SELECT first(id) AS id FROM sales WHERE day = 3 GROUP BY id + 1)",
    ],
)
def test_keys_are_not_read_from_a_stage_that_a_retry_could_change(tables, few):
    sql = EXAMPLES["FilterByKeys"].replace(FEW_SALES, few)
    assert "FilterByKeys" not in applied_rules(tables, sql)


@pytest.mark.parametrize("kind", ["JOIN", "LEFT JOIN"])
def test_keys_come_from_a_stage_below_the_small_side(tables, kind):
    """The small side is itself a join on the same key, and so is never a stage of its own."""
    sql = f"""SELECT count(*), sum(b.n), sum(reason) FROM {FEW_SALES} a
        {kind} returns ON a.id = sale LEFT JOIN sales b ON a.id = b.id"""
    settings = {"spark.sql.adaptive.autoBroadcastJoinThreshold": "-1"}
    settings["spark.bellows.excludedRules"] = "BroadcastSmallSide"
    operators = oracle.Reference(tables, sql).check(settings).operators
    assert shuffled_rows(operators) < TABLES["sales"][0] / 10


@pytest.mark.parametrize(
    ("join", "applies"),
    [
        (f"{FEW_ITEMS} LEFT JOIN {TOTALS} ON item = key", True),
        (f"{TOTALS} SEMI JOIN {FEW_ITEMS} ON item = key", True),
        (f"{FEW_ITEMS} JOIN returns ON key = back JOIN {TOTALS} ON item = back", True),
        # The rule declines these: joins that keep the unmatched groups, a null key that matches,
        # a key that is not a grouping key, and a filter that can throw.
        (f"{FEW_ITEMS} RIGHT JOIN {TOTALS} ON item = key", False),
        (f"{TOTALS} ANTI JOIN {FEW_ITEMS} ON item = key", False),
        (f"returns LEFT JOIN {FEW_ITEMS} ON key = back JOIN {TOTALS} ON item <=> key", False),
        (f"{FEW_ITEMS} JOIN {TOTALS} ON total = key", False),
        (
            f"(SELECT * FROM {FEW_ITEMS} WHERE 9 div (key + 1) < 9) JOIN {TOTALS} ON item = key",
            False,
        ),
    ],
)
def test_filtering_before_an_aggregate(tables, join, applies):
    sql = f"SELECT count(*), sum(total), count(item) FROM {join}"
    oracle.check(tables, sql, modes=[Mode.JIT])
    assert ("FilterBeforeAggregate" in applied_rules(tables, sql)) == applies


def test_a_filtered_aggregate_keeps_the_order_of_its_input(tables):
    ordered = "(SELECT * FROM sales DISTRIBUTE BY item SORT BY id DESC)"
    latest = f"(SELECT item, first(id) AS id FROM {ordered} GROUP BY item)"
    oracle.check(tables, f"SELECT sum(id) FROM {FEW_ITEMS} JOIN {latest} ON item = key")


@pytest.mark.parametrize("kind", ["JOIN", "FULL JOIN", "ANTI JOIN"])
def test_a_task_joins_and_groups_its_partitions_in_rounds(tables, kind):
    """Each task has several times the rows of one round."""
    side = "(SELECT IF(id % 91 = 0, NULL, id * {} % 250000) AS k, id AS {} FROM range(300000))"
    joined = f"{side.format(7, 'a')} l {kind} {side.format(4, 'b')} r ON l.k = r.k AND a <> b"
    groups = f"SELECT /*+ MERGE(r) */ l.k, count(*) AS n, sum(a) AS a FROM {joined} GROUP BY l.k"
    with configured(tables, {"spark.sql.shuffle.partitions": "50"}):
        oracle.check(tables, f"SELECT count(*), sum(hash(*)) FROM ({groups})", modes=[Mode.JIT])


def test_an_explicit_broadcast_threshold_is_respected(tables):
    with configured(tables, {"spark.bellows.maxBroadcastSize": ""}):
        assert "BroadcastSmallSide" not in applied_rules(tables, EXAMPLES["BroadcastSmallSide"])


def test_a_bad_size_is_named(tables):
    with (
        configured(tables, {"spark.bellows.maxBroadcastSize": "plenty"}),
        pytest.raises(Exception, match="maxBroadcastSize must be a size such as 64m, not 'plenty'"),
    ):
        tables.sql(EXAMPLES["BroadcastSmallSide"]).collect()


def test_a_side_that_proves_too_large_is_shuffled(tables):
    sql = """SELECT max(text) FROM sales JOIN
        (SELECT key, repeat(brand, 99) AS text FROM items) ON item = key"""
    kinds = {operator.kind for operator in oracle.check(tables, sql)}
    assert "BellowsBroadcastExchange" not in kinds


@pytest.mark.parametrize(
    "column", ["array_repeat(id % 2, 500)", "IF(id = 0, 'a', IF(id = 1, 'z', repeat('m', 4000)))"]
)
def test_a_table_that_is_small_only_on_disk_is_not_broadcast(tables, tmp_path, column):
    tables.sql(f"SELECT int(id) AS key, {column} AS big FROM range(0, 2000, 1, 1)").write.parquet(
        str(tmp_path / "t")
    )
    sql = f"SELECT sum(hash(big, n)) FROM sales JOIN parquet.`{tmp_path}/t` ON item = key"
    with configured(tables, {"spark.sql.maxBroadcastTableSize": "1m"}):
        kinds = {operator.kind for operator in oracle.check(tables, sql, modes=[Mode.JIT])}
    assert "BellowsBroadcastExchange" not in kinds


def test_only_broadcasts_that_spark_planned_time_out(tables):
    slow = (
        "(SELECT * FROM items WHERE key > 0 OR reflect('java.lang.Thread', 'sleep', 1500L) <> '')"
    )
    sql = f"SELECT {{}} count(*) FROM sales JOIN {slow} slow ON item = key"
    impatient = {"spark.sql.adaptive.enabled": "false", "spark.sql.broadcastTimeout": "1"}
    with configured(tables, impatient):
        assert "BroadcastSmallSide" in applied_rules(tables, sql.format(""))
        with pytest.raises(Exception, match="Could not execute broadcast in 1 sec"):
            tables.sql(sql.format("/*+ BROADCAST(slow) */")).collect()


def test_a_key_filter_does_not_evaluate_rows_that_a_join_drops(tables):
    keyed = "(SELECT coalesce(9999 div day, 0) AS id, day FROM sales)"
    many = f"(SELECT id, date FROM {keyed} JOIN (SELECT date + 1 AS date FROM days) ON day = date)"
    oracle.check(tables, f"SELECT count(*), sum(date) FROM {FEW_SALES} LEFT JOIN {many} USING (id)")


@pytest.mark.parametrize(
    "sql",
    [
        # Only sales with an odd id divide by zero, and the join with `returns` drops those.
        """SELECT count(*) FROM sales JOIN returns ON id = sale
           JOIN days ON day = date AND 6 div (id % 2 - 1) < month WHERE date < 3""",
        """SELECT count(*) FROM sales SEMI JOIN returns ON id = sale
           JOIN days ON day = date AND 6 div (id % 2 - 1) < month WHERE date < 3""",
        # The filter leaves no row of `days`, so Spark never reads `sales`.
        """SELECT count(*) FROM sales JOIN days ON day = date JOIN items ON item = key
           JOIN returns ON id = sale WHERE 6 div n > 1 AND month * 0 = 1 AND back = 3""",
    ],
)
def test_a_throwing_expression_sees_no_extra_rows(tables, sql):
    oracle.check(tables, sql)
    assert applied_rules(tables, sql).isdisjoint({"ReorderJoins", "PostponeLookups"})


def test_an_unreadable_footer_fails_in_the_scan(tables, tmp_path):
    (tmp_path / "damaged.parquet").write_bytes(b"not Parquet" * 9999)
    tables.read.schema("sale LONG").parquet(str(tmp_path)).createOrReplaceTempView("damaged")
    sql = "SELECT count(*) FROM sales JOIN damaged ON id = sale JOIN days ON day = date"
    oracle.check(tables, sql, raises=oracle.ANY_OUTCOME)


def random_query(rng):
    """Returns a query that joins a fact table to several others, with random types and order."""
    pick, outer = rng.choice, ["JOIN", "JOIN", "JOIN", "LEFT JOIN", "SEMI JOIN", "ANTI JOIN"]
    grouped = "(SELECT max(id) AS id, day, item, n, other FROM sales GROUP BY ALL)"
    facts = pick(
        ["sales", "parts", FEW_SALES, "(SELECT * FROM parts WHERE part = 1 AND day < 9)", grouped]
    )
    sides = [
        ("returns", "s.id = {0}.sale", ["{0}.reason < 2", "{0}.back = s.day"], "{0}.reason"),
        ("returns", "s.id = {0}.sale AND s.n = {0}.reason", ["{0}.back < 30"], "{0}.back"),
        ("(SELECT day FROM sales WHERE id < 900)", "s.day = {0}.day", ["{0}.day > n"], "{0}.day"),
        ("items", "s.item = {0}.key", ["{0}.kind = 3", "{0}.kind <> s.n"], "{0}.brand"),
        ("items", "s.other = {0}.key AND s.item = {0}.key", ["{0}.kind > 1"], "{0}.kind"),
        ("items", "s.item <=> {0}.key", ["{0}.key < 99"], "{0}.brand"),
        ("days", "s.day = {0}.date", ["{0}.month = 0", "{0}.date < 4"], "{0}.month"),
        (TOTALS, "s.item = {0}.item", ["{0}.total > 90"], "{0}.total"),
        (FEW_ITEMS, "s.item = {0}.key", ["{0}.kind <> s.n"], "{0}.kind"),
    ]
    text, filters, columns = f"{facts} s", ["true"], ["s.n"]
    for index, (table, key, predicates, column) in enumerate(rng.sample(sides, pick([2, 3, 4]))):
        name, kind = f"t{index}", pick([*outer, "EXISTS", "RIGHT JOIN"])
        condition = " AND ".join([key, *rng.sample(predicates, pick([0, 1, 1]))]).format(name)
        if kind == "EXISTS":
            filters.append(
                f"{pick(['', 'NOT'])} EXISTS (SELECT 1 FROM {table} {name} WHERE {condition})"
            )
            continue
        text += f" {kind} {table} {name} ON {condition}"
        if "SEMI" not in kind and "ANTI" not in kind:
            columns.append(column.format(name))
    keys = ", ".join(rng.sample(columns, min(2, len(columns))))
    rows = f"sum(hash(s.id, {', '.join(columns)}))"
    return f"SELECT {keys}, count(*), {rows} FROM {text} WHERE {' AND '.join(filters)} GROUP BY ALL"


def test_random_joins(tables, thorough):
    applied = set()
    for seed in range(600 if thorough else 40):
        sql = random_query(random.Random(seed))
        reference = oracle.Reference(tables, sql)
        try:
            with change_log.record_rules(tables) as rules:
                for size in ("0", "8m", "32m"):
                    reference.check({"spark.bellows.smallStageSize": size})
            applied |= rules
        except AssertionError as error:
            raise AssertionError(f"{sql}\n{error}") from None
    assert applied >= set(EXAMPLES) - {"DistinctBeforeShuffle"}
    assert applied >= {"InlineSmallBroadcasts", "InlineSmallShuffles"}


@pytest.mark.parametrize(
    ("sql", "applies"),
    [
        ("SELECT n, month, sum(day), count(*) FROM {} s, days GROUP BY ALL", True),
        ("SELECT month, avg(item), min(id) FROM days JOIN {} s ON day > date GROUP BY ALL", True),
        # The rule declines these: an aggregate over the broadcast side, a sum that can overflow, no
        # key from the streamed side, and an error on a row that the join would drop.
        ("SELECT n, sum(date) FROM {} s, days GROUP BY ALL", False),
        ("SELECT n, sum(id) FROM {} s, days GROUP BY ALL", False),
        ("SELECT month, count(*) FROM {} s, days GROUP BY ALL", False),
        ("SELECT n, max(6 div day) FROM {} s JOIN days ON day > date GROUP BY ALL", False),
    ],
)
def test_grouping_before_a_nested_loop_join(tables, sql, applies):
    sql = sql.format("(SELECT * FROM sales WHERE id < 2000)")
    reference = oracle.Reference(tables, sql)
    reference.check({})
    reference.check({"spark.bellows.excludedOperators": "HashAggregate"}, [oracle.ANY_OPERATOR])
    assert ("GroupBeforeLoop" in applied_rules(tables, sql)) == applies


@pytest.mark.parametrize("kind", ["JOIN", "LEFT JOIN"])
@pytest.mark.parametrize(
    "keys",
    [
        "brand",
        "n, brand, month, kind",
        "coalesce(upper(brand), 'none of them'), day, substr(brand, 3)",
        "concat(brand, n), brand",
    ],
)
def test_grouping_keys_from_the_build_side(tables, kind, keys):
    oracle.check(
        tables,
        f"""SELECT /*+ BROADCAST(items) */ {keys}, count(*), sum(other), max(n > 11), min(item > 0)
            FROM sales {kind} items ON item = key AND kind <> n JOIN days ON day = date
            GROUP BY ALL""",
    )


def test_build_side_grouping_keys_that_repeat_late(tables):
    """The partial aggregate groups by build row number, and merges build rows with equal keys.

    It stops looking for equal keys if the first many are distinct. Here they repeat only later.
    """
    named = "(SELECT sale, concat('the return numbered ', sale % 50000) AS name FROM returns) r"
    groups = f"""SELECT /*+ BROADCAST(r) */ name, count(*) AS rows, sum(n) AS total
                 FROM sales JOIN {named} ON id = sale GROUP BY name"""
    oracle.check(
        tables, f"SELECT rows, count(*), sum(hash(name, total)) FROM ({groups}) GROUP BY rows"
    )


@pytest.mark.parametrize("function", ["row_number", "rank", "dense_rank"])
@pytest.mark.parametrize("partition", ["", "PARTITION BY n", "PARTITION BY item, n"])
def test_the_top_k_prefilter_drops_only_rows_past_the_rank(tables, function, partition):
    for order in ("day DESC, other", "item NULLS LAST", "concat('a long start ', other), day"):
        ranked = f"SELECT {function}() OVER ({partition} ORDER BY {order}) AS r, n FROM sales"
        columns = "r" if function == "row_number" else "r, n"
        sql = f"SELECT {columns}, count(*) FROM ({ranked}) WHERE r <= 7 GROUP BY ALL"
        oracle.check(tables, sql, modes=[Mode.JIT])

"""The steps that programs are made of, and what each leaves determined.

A step is Python source over `df`. Every step takes and gives the same seven columns, so that any
can be left out when a program is shrunk. `«a|b»` stands for one of its choices, and `RISKY` for the
program's expression that throws on a poisoned row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Known:
    """What Spark's answer determines of a frame, besides its multiset of rows."""

    # Which partition each row is in, and also where in it.
    placed: bool = True
    positioned: bool = True
    # The order of all the rows, but perhaps not their partitions.
    ordered: bool = False
    # Whether a seeded step can see Spark's positions, which a cache of a join or aggregate hides.
    seedable: bool = True
    # Whether the user has asked for partitions by `k`, and for each to be sorted by it.
    partitioned: bool = False
    sorted: bool = False
    unique_ids: bool = True
    observed: bool = False
    # The most rows, as a multiple of the facts'.
    size: float = 1


@dataclass(frozen=True)
class Step:
    source: str
    effect: Callable[[Known], Known]
    needs: Callable[[Known], bool] = lambda _: True


def _gives(*effects: Callable[[Known], Known], **facts: Any) -> Callable[[Known], Known]:
    def effect(known: Known) -> Known:
        for each in effects:
            known = each(known)
        return replace(known, **facts)

    return effect


def _doubled(known: Known) -> Known:
    return replace(known, size=2 * known.size, unique_ids=False)


def _new_v(expression: str) -> str:
    return f'.withColumn("v", E("bigint({expression})")).select(*COLUMNS)'


def _aggregated(keys: str, v: str, d: str = "0D") -> str:
    """The columns that are not keys are filled in."""
    k, g = (name if name in keys else "0" for name in "kg")
    columns = (
        f'"id", "{k} AS k", "{g} AS g", "bigint(v) AS v", "d", "string(v) AS s", "array(1) AS a"'
    )
    return f'.{keys}.agg(E("count(*) AS id"), E("{v} AS v"), E("{d} AS d")).selectExpr({columns})'


_SAME = _gives()
_MOVED = _gives(placed=False, positioned=False, ordered=False, sorted=False)
_GROUPED = _gives(_MOVED, unique_ids=False)
_SHUFFLED = _gives(_MOVED, partitioned=False)
_KIND = "«inner|inner|left|semi|anti|right|full»"
_HINT = '«||.hint("merge")|.hint("shuffle_hash")»'

SOURCES = [
    *[Step("facts", _SAME)] * 14,
    Step('facts.where("g = 3")', _SAME),
    Step(
        'spark.range(0, 200, 1, «1|2»).selectExpr("id", "int(id % 150) AS k", "int(id % 12) AS g",'
        ' "id % 199 AS v", "0.5D AS d", "IF(id = 150, \'n/a\', \'4\') AS s", "array(1) AS a")',
        _SAME,
    ),
    Step(
        'staged.where("CAST_OF_S > 35 AND d >= 30").selectExpr("id", "int(id) AS k", "1 AS g",'
        ' "id AS v", "d", "s", "array(2) AS a")',
        _SAME,
    ),
    *(
        Step(
            f'{first}.where("g < «3|6»").agg(E("«sum(id)|count(DISTINCT id)|max(id)» AS id"))'
            f'.crossJoin({second}.where("g > «2|7»")'
            '.agg(E("«sum(v)|count(DISTINCT v)|count(v)» AS v")))'
            '.selectExpr("id", "1 AS k", "1 AS g", "v", "0D AS d", "\'1\' AS s", "array(1) AS a")',
            _MOVED,
        )
        for first, second in [("facts", "facts"), ("earlier", "later"), ("dirty", "dirty")]
    ),
]

_NARROW = [
    Step(
        ".where(\"«g < 9|k % 3 != 1|v > 5|id % 7 = 3 AND g < 3|s != 'n/a'|k IS NOT NULL»\")", _SAME
    ),
    Step(".where(\"v != 0 AND s != 'n/a' AND RISKY > 3\")", _SAME),
    Step(_new_v("IF(v = 0 OR s = 'n/a', 1, RISKY)"), _SAME),
    Step(_new_v("«length(soundex(s))|try_divide(60, v)|v ^ g»"), _SAME),
    Step('.withColumn("g", E("«explode|explode_outer»(a)"))', _doubled),
    Step(
        '.unpivot(["id", "k", "g", "d", "s", "a"], ["v", E("-id AS w")], "name", "value")'
        '.withColumnRenamed("value", "v").select(*COLUMNS)',
        _doubled,
    ),
]

_PYTHON = [Step('.withColumn("v", «plain_udf|plain_udf|arrow_udf»("v"))', _SAME)]

_RISKY = [Step(_new_v("RISKY"), _SAME)]

_JOINS = [
    Step(
        f'.join(items{_HINT}, E("k = ik"), "«inner|left|right|full»")' + _new_v("v ^ kind"),
        _gives(_MOVED, unique_ids=False),
    ),
    Step(
        f'.join(items{_HINT}, E("k = ik« | AND kind != g»"), "«inner|semi|anti»").select(*COLUMNS)',
        _MOVED,
    ),
    Step(
        '.join(items.hint("broadcast"), E("k = ik"), "«inner|semi|left»").select(*COLUMNS)', _SAME
    ),
    Step(
        '.join(twice.hint("broadcast"), E("g = tg« | AND tag != id»"))'
        '.withColumn("g", E("int(tag % 11)")).select(*COLUMNS)',
        _doubled,
    ),
    Step(
        f'.join(returns{_HINT}, E("id = rid"), "{_KIND}").select(*COLUMNS)',
        _gives(_MOVED, unique_ids=False),
    ),
    Step(
        '.join(returns, E("id = rid")).join(items, E("k = ik AND kind < «2|9»"))'
        '.join(days.where("month = 2"), E("g = dg"))' + _new_v("reason ^ kind"),
        _MOVED,
    ),
    Step(
        '.join(twice.hint("broadcast"), E("g = tg AND (id < 200 OR RISKY != tag)"), "«semi|anti»")',
        _SAME,
    ),
    Step(
        '.join(twice.hint("broadcast"), E("g = tg"), "«inner|semi»")'
        '.join(items.hint("«broadcast|merge»"), E("«k = ik|v = ik|k = ik AND v != kind»"), "semi")'
        ".select(*COLUMNS)",
        _gives(_doubled, _MOVED),
    ),
    Step(
        '.join(facts.selectExpr("id AS rid", "g AS w").hint("merge"),'
        ' E("id = rid AND (id < 900 OR RISKY != w + 99)"))'
        '.join(returns.selectExpr("rid AS last").where("last < 600").hint("merge"),'
        ' E("id = last"), "«inner|semi|left»").select(*COLUMNS)',
        _MOVED,
    ),
    Step('.join(items, E("k = ik"))' + _new_v("length(brand)"), _MOVED),
    Step(
        '.join(returns, E("id = rid"), "«inner|inner|left»")«|.join(items, E("k = ik"))»'
        '.join(days.where("month = «1|4»"), E("g = dg"))' + _new_v("v ^ coalesce(reason, month)"),
        _MOVED,
    ),
    Step(
        '.where("g = «2|5» AND v < 30")'
        '.join(facts.selectExpr("id AS rid", "k AS w", "s AS t"), E("id = rid"),'
        '  "«left|left|inner»")' + _new_v("w ^ length(t)"),
        _MOVED,
    ),
    Step(f'.join(facts.selectExpr("g AS other"){_HINT}, E("k = other"), "«semi|anti»")', _MOVED),
    Step(
        '.join(facts.groupBy(E("k AS other"))'
        '.agg(E("«max(v)|count(*)|100 div max(v)» AS w")).hint("merge"),'
        ' E("k = other"), "«inner|left»").withColumn("id", E("id + 0 * w")).select(*COLUMNS)',
        _gives(_MOVED, unique_ids=False),
    ),
    Step(
        '.join(days, E("g < dg"))' + _aggregated('groupBy("g")', "«sum(k)|count(k)|max(v)|sum(v)»"),
        _GROUPED,
    ),
    Step(
        '.join(items.selectExpr("ik AS k", "kind").repartition(3, "k"), "k").select(*COLUMNS)',
        _gives(_MOVED, partitioned=True),
    ),
]

_SUBQUERIES = [
    Step('.where("k «IN|NOT IN» (SELECT ik FROM items WHERE kind < 5)")', _MOVED),
    Step(
        '.where("«|NOT» EXISTS (SELECT 1 FROM returns WHERE rid = id AND reason > 2)'
        '« | OR g = 1»")',
        _MOVED,
    ),
    Step(
        '.where("v <= (SELECT max(v) FROM facts WHERE g = 1)'
        ' AND id > (SELECT «count(v)|count(DISTINCT v)|avg(v)» FROM facts WHERE g > 9)")',
        _SAME,
    ),
]

_TOTALS = (
    "«sum(v)|max(v)|count(DISTINCT v)|length(max(s))"
    "|sum(k) FILTER (WHERE v > 9)|sum(k) FILTER (WHERE g > 3)|count(v) FILTER (WHERE g < 5)»"
)
_AGGREGATES = [
    *(Step(_aggregated(keys, _TOTALS), _GROUPED) for keys in ('groupBy("g")', 'groupBy("k", "g")')),
    Step(_aggregated('«rollup|cube»("k", "g")', "«sum(int(v % 9))|max(v)|sum(v)»"), _GROUPED),
    # Amounts that cancel have one total only if the rows come in one order.
    *(
        Step(
            _aggregated(keys, "max(v)", "sum(d + 0.01D)"), _GROUPED, lambda known: known.positioned
        )
        for keys in ('groupBy("g")', 'rollup("g", "k")')
    ),
    Step(
        _aggregated(
            'groupBy("g")',
            "«first(v)|last(v)|hash(collect_list(v))|first(RISKY)|max_by(RISKY, id)»",
        ),
        _GROUPED,
        lambda known: known.positioned,
    ),
    Step(
        '.groupBy("k").pivot("g", [1, 2]).agg(E("max(v)"))'
        '.selectExpr("coalesce(`1`, 0) AS id", "k",'
        ' "1 AS g", "`2` AS v", "0D AS d", "\'2\' AS s", "array(3) AS a")',
        _GROUPED,
    ),
    Step(".distinct()", _MOVED),
]

_WINDOWS = [
    Step(_new_v("«sum(v)|count(*)|rank()» OVER (PARTITION BY «g|k» ORDER BY id)"), _MOVED),
    Step(
        '.withColumn("r", E("«rank|dense_rank»() OVER (PARTITION BY g ORDER BY v)"))'
        '.where("r < 4").drop("r")',
        _MOVED,
    ),
]

_UNIONS = [
    Step('.union(facts.where("g < 2"))', _gives(_doubled, _SHUFFLED)),
    Step(f'.union(facts.where("g = 0"){_new_v("RISKY")})', _gives(_doubled, _SHUFFLED)),
    Step(
        ".transform(lambda same: same.union(same))",
        _gives(_doubled, _SHUFFLED),
        lambda known: not known.observed,
    ),
]

_LAYOUTS = [
    Step(
        ".repartition(«2|4»)",
        lambda known: replace(_SHUFFLED(known), placed=known.placed, positioned=known.placed),
    ),
    Step('.repartition(«2|3», "k")', _gives(_SHUFFLED, placed=True, partitioned=True)),
    Step('.repartition("k")', _gives(_SHUFFLED, partitioned=True)),
    Step(".coalesce(«1|2»)", _gives(sorted=False, ordered=False)),
    Step('.sortWithinPartitions("k")', _gives(positioned=False, ordered=False, sorted=True)),
    Step(
        ".sortWithinPartitions(*COLUMNS)",
        lambda known: replace(known, positioned=known.placed, ordered=False, sorted=False),
    ),
    Step(".orderBy(*COLUMNS)", _gives(_SHUFFLED, ordered=True)),
    Step(
        '.orderBy(E("id").«asc|desc»())',
        _gives(_SHUFFLED, ordered=True),
        lambda known: known.unique_ids,
    ),
]

_SEEDED = [
    Step(source, effect, lambda known: known.seedable)
    for source, effect in [
        (".sample(«0.05|0.5», «1|2|3»)", _SAME),
        (".randomSplit([0.6, 0.4], «1|2»)[0]", _gives(ordered=False, sorted=False)),
        ('.withColumn("id", E("monotonically_increasing_id()"))', _gives(unique_ids=True)),
        ('.withColumn("g", E("«int(rand(7) * 12)|spark_partition_id()»"))', _SAME),
        ('.where("rand(3) < 0.6")', _SAME),
    ]
]

_LIMITS = [
    Step(
        '.orderBy("id").«limit(5)|limit(30)|offset(1)|offset(1).limit(20)»',
        _gives(_SHUFFLED),
        lambda known: known.unique_ids,
    ),
    Step(".orderBy(*COLUMNS).limit(«3|200»)", _SHUFFLED),
    Step(".«limit(7)|offset(1)|offset(1).limit(30)»", _SHUFFLED, lambda known: known.positioned),
]

_OBSERVE = [
    Step(
        '.observe("seen", E("count(*)"), E("max(id)"))',
        _gives(observed=True),
        lambda known: not known.observed,
    )
]

_CACHES = [
    Step(
        ".transform(cached)",
        lambda known: replace(known, seedable=known.positioned),
        lambda known: not known.observed,
    )
]

# Each family, and how often it is chosen.
FAMILIES = [
    (_NARROW, 5),
    (_PYTHON, 0.3),
    (_RISKY, 3),
    (_JOINS, 12),
    (_SUBQUERIES, 2),
    (_AGGREGATES, 5),
    (_WINDOWS, 1),
    (_UNIONS, 1),
    (_LAYOUTS, 5),
    (_SEEDED, 3),
    (_LIMITS, 2),
    (_OBSERVE, 1),
    (_CACHES, 1),
]

"""Every function in Spark's registry gives Spark's answers on its documented examples."""

import os

from bellows.compare.locations import ROOT
from bellows.compare.session import Mode, configured
from harness import oracle, registry

# These functions are skipped, because their results differ from one run to the next.
NON_DETERMINISTIC = {
    "aes_encrypt",
    "java_method",
    "rand",
    "randn",
    "random",
    "reflect",
    "shuffle",
    "try_reflect",
    "uuid",
}
# The ways in which a function can run, best first.
KINDS = ["Kernel", "Callback", "Spark"]
MIXED = "Kernel for some arguments"


def tier_of_query(spark, sql, is_scalar):
    """Returns which of `KINDS` ran the query, or None if Spark rejects it or it shows nothing."""
    reference = oracle.Reference(spark, sql, raises=oracle.ANY_OUTCOME)
    checked = reference.check(Mode.JIT.settings, [oracle.ANY_OPERATOR])
    if checked is None or reference.plain.condition:
        return None
    operators = [operator for operator in checked.operators if operator.kind != "LocalTableScan"]
    if not operators or (is_scalar and registry.is_optimised_away(spark.sql(sql))):
        return None
    if reasons := [operator.reason or "" for operator in operators if not operator.native]:
        return None if is_scalar and any("no native aggregate" in r for r in reasons) else "Spark"
    return (
        "Callback" if any(operator.metrics.get("callbacks") for operator in operators) else "Kernel"
    )


def tier_of_example(spark, function, example, thorough):
    """Returns the best way in which an example ran, over several choices of varying argument."""
    kinds, seen = set(), set()
    for which in (slice(0, 1), slice(-1, None), slice(1, 2), slice(None)):
        sql = registry.with_varying_arguments(example, function.name, which)
        if sql and sql not in seen:
            seen.add(sql)
            try:
                kinds.add(kind := tier_of_query(spark, sql, function.is_scalar))
            except AssertionError as failure:
                raise AssertionError(f"{sql}\n{failure}") from None
            if not thorough and (kind == "Kernel" or (kind and example != function.examples[0])):
                break
    return next((kind for kind in KINDS if kind in kinds), None)


def tier(spark, function, thorough):
    kinds = {tier_of_example(spark, function, example, thorough) for example in function.examples}
    best = next((kind for kind in KINDS if kind in kinds), None)
    return MIXED if best == "Kernel" and kinds - {"Kernel", None} else best


def test_documented_examples(spark, thorough):
    """`INSTA_UPDATE=always` rewrites the lists in docs/compatibility.md."""
    by_kind, failures = {kind: [] for kind in ("Kernel", MIXED, "Callback", "Spark")}, []
    with configured(spark, registry.SETTINGS):
        for function in sorted(registry.functions(spark), key=lambda entry: entry.name):
            try:
                kind = (
                    None if function.name in NON_DETERMINISTIC else tier(spark, function, thorough)
                )
            except AssertionError as failure:
                failures.append(str(failure)[:900])
                continue
            if kind == "Spark" and function.is_scalar:
                failures.append(f"{function.name} kept its operator on Spark")
            if kind:
                by_kind[kind].append(function.name)
    assert not failures, "\n\n".join(failures)
    assert len(by_kind["Kernel"] + by_kind[MIXED]) >= 250
    without_kernels = {"collate", "make_interval", "mask", "st_srid", "try_aes_decrypt"}
    assert without_kernels.isdisjoint(by_kind["Kernel"] + by_kind[MIXED])

    path = ROOT / "docs" / "compatibility.md"
    written = path.read_text()
    current = written[: written.index("### Kernel")]
    for title, names in by_kind.items():
        current += f"### {title} ({len(names)})\n\n{' '.join(f'`{name}`' for name in names)}\n\n"
    if os.environ.get("INSTA_UPDATE") == "always":
        path.write_text(current.rstrip() + "\n")
    assert thorough or path.read_text().rstrip() == current.rstrip()

"""Every function in Spark's registry gives Spark's answers on its documented examples."""

import os

from bellows.compare.locations import ROOT
from bellows.compare.session import Mode, configured
from harness import oracle, registry

# These differ from one run to the next.
VARYING = {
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
KINDS = ["Kernel", "Callback", "Spark"]
MIXED = "Kernel for some arguments"


def run(spark, sql, is_scalar):
    """How it ran, or `None` if Spark does not take it or the example cannot tell."""
    reference = oracle.Reference(spark, sql, raises=oracle.WHATEVER)
    checked = reference.check(Mode.JIT.settings, [oracle.ANY])
    if checked is None or reference.plain.condition:
        return None
    operators = [each for each in checked.operators if each.kind != "LocalTableScan"]
    if not operators or (is_scalar and registry.is_optimised_away(spark.sql(sql))):
        return None
    if reasons := [each.reason or "" for each in operators if not each.native]:
        return None if is_scalar and any("no native aggregate" in r for r in reasons) else "Spark"
    return "Callback" if any(each.metrics.get("callbacks") for each in operators) else "Kernel"


def tier_of_example(spark, function, example, thorough):
    """The best way in which it ran, with one argument or another made to vary."""
    kinds, seen = set(), set()
    for which in (slice(0, 1), slice(-1, None), slice(1, 2), slice(None)):
        sql = registry.varied(example, function.name, which)
        if sql and sql not in seen:
            seen.add(sql)
            try:
                kinds.add(kind := run(spark, sql, function.is_scalar))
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
        for function in sorted(registry.functions(spark), key=lambda each: each.name):
            try:
                kind = None if function.name in VARYING else tier(spark, function, thorough)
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

"""Turns the examples in Spark's function documentation into queries with non-constant arguments.

Spark would fold an example's constants while planning, and the function would never run natively.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

# Constants are hidden inside an IF. This rule would push the call into the IF's branches, where
# Spark would fold it.
_FOLDING = "org.apache.spark.sql.catalyst.optimizer.PushFoldableIntoBranches"
SETTINGS = {"spark.sql.optimizer.excludedRules": _FOLDING}

_TOKEN = re.compile(r"""r?'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w.]+|\S""", re.DOTALL)
_VALUES = re.compile(r"FROM VALUES (.*?)\s+(?:AS )?(\w+ ?\([\w, ]+\))( GROUP BY \w+)?$", re.DOTALL)


@dataclass(frozen=True)
class Function:
    name: str
    # The text after SELECT in each documented example.
    examples: list[str]
    is_scalar: bool


def functions(spark: SparkSession) -> Iterator[Function]:
    state = spark._jsparkSession.sessionState()
    names = state.functionRegistry().listFunction()
    for index in range(names.size()):
        info = state.functionRegistry().lookupFunction(names.apply(index)).get()
        examples = re.findall(r"> SELECT (.*?);\s*\n", info.getExamples() + "\n", re.DOTALL)
        non_scalar_groups = ("agg_funcs", "window_funcs", "generator_funcs", "table_funcs")
        is_scalar = info.getGroup() not in non_scalar_groups and "_agg" not in info.getName()
        yield Function(info.getName(), examples, is_scalar)


def _argument_spans(example: str, name: str) -> list[tuple[int, int]]:
    """Returns the text span of each argument of the first call of `name`.

    If there is no such call, as for an operator, returns the span of the first literal.
    """
    tokens = list(_TOKEN.finditer(example))
    texts = [token[0].lower() for token in tokens]
    call = next((n for n in range(len(texts)) if texts[n : n + 2] == [name, "("]), None)
    if call is None:
        literals = (t for t in tokens if re.match(r"[\d'\"]|(?i:true|false)$", t[0]))
        return [token.span() for token in literals][:1]
    spans, depth, start = [], 0, tokens[call + 1].end()
    for token, text in zip(tokens[call + 2 :], texts[call + 2 :], strict=True):
        if depth == 0 and text in (",", ")", "as"):
            spans.append((start, token.start()))
            start = token.end()
            if text != ",":
                break
        depth += (text == "(") - (text == ")")
    return [span for span in spans if span[0] < span[1]]


def with_varying_arguments(example: str, name: str, which: slice) -> str | None:
    """Rewrites an example so that the arguments chosen by `which` are not constant.

    Each keeps its value on one row and is null on a second. An example that reads a VALUES list
    gets a repartition instead. Returns None if there is no argument to vary.
    """
    if table := _VALUES.search(example):
        values, alias, group_by = table.groups()
        rows = f"(SELECT /*+ REPARTITION(1) */ * FROM VALUES {values} AS {alias})"
        return f"SELECT {example[: table.start()]} FROM {rows}{group_by or ''}"
    spans = _argument_spans(example, name)[which]
    for start, end in reversed(spans):
        example = f"{example[:start]} IF(id = 0, {example[start:end]}, NULL) {example[end:]}"
    return f"SELECT {example} FROM range(0, 2, 1, 1)" if spans else None


def is_optimised_away(frame: DataFrame) -> bool:
    """Whether Spark has reduced the call in a rewritten example to a constant or to its argument.

    The function then never runs, so the query does not show whether it has a kernel.
    """
    plan = frame._jdf.queryExecution().optimizedPlan()
    if plan.nodeName() != "Project" or plan.child().nodeName() != "Range":
        return False
    value = plan.projectList().head()
    if value.nodeName() == "Alias":
        value = value.child()
    # `with_varying_arguments` wraps an argument as `IF(id = 0, argument, NULL)`.
    is_argument = value.nodeName() == "If" and value.falseValue().toString() == "null"
    return bool(value.references().isEmpty() or is_argument)

"""Writes the results as Markdown that also reads well in a terminal."""

from bellows.compare.balance import PROJECTED_CORES
from bellows.compare.engines import BELLOWS, BELLOWS_ENGINES, EVALUATOR, SPARK
from bellows.compare.results import Document, jvm_operators


def _markdown(rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(row: list[str]) -> str:
        rest = (cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True))
        return f"| {' | '.join([row[0].ljust(widths[0]), *rest])} |"

    return "\n".join(map(line, [rows[0], rule, *rows[1:]]))


def _cell(entry: Document, key: str, pattern: str) -> str:
    return "" if entry.get(key) is None else pattern.format(entry[key])


def _columns(engine: str, result: Document) -> list[list[str]]:
    entries = result["queries"].values()

    def column(heading: str, key: str, pattern: str) -> list[str]:
        return [heading, *(_cell(entry, key, pattern) for entry in entries)]

    columns = [column(result["title"], "seconds", "{:.3f} s")]
    if engine != SPARK:
        columns.append(column("Speed-up", "speed_up", "{:.2f}x"))
    if engine == BELLOWS:
        columns.append(column("Native", "native_share", "{:.0%}"))
    if any(entry.get("spilled_mib") for entry in entries):
        columns.append(column("Spilled", "spilled_mib", "{:.0f} MiB"))
    if any(entry.get("files_read") for entry in entries):
        columns.append(column("Files", "files_read", "{}"))
    if engine != SPARK:
        # "more files" means the right answer, from more files than Spark read.
        labels = {"ok": "same", "more files": "same"}
        answers = (labels.get(entry["status"], entry["status"].upper()) for entry in entries)
        columns.append(["Answer", *answers])
    return columns


def _times_table(engines: Document) -> str:
    columns = [["Query", *engines[SPARK]["queries"]]]
    for engine, result in engines.items():
        columns += _columns(engine, result)
    return _markdown([list(row) for row in zip(*columns, strict=True)])


def _jit_table(engines: Document) -> str:
    """Tabulates what the JIT costs and gains, from the operators' own metrics."""
    times = ["Outside scans, no JIT", "Outside scans, JIT", "JIT's gain"]
    rows = [["Query", *times, "Loops compiled", "Compile time per loop", "Compiled on reruns"]]
    for name, jit in engines[BELLOWS]["queries"].items():
        evaluator = engines[EVALUATOR]["queries"][name]
        evaluator_seconds, jit_seconds = (
            entry.get("seconds_outside_scans") for entry in (evaluator, jit)
        )
        if evaluator_seconds and jit_seconds:
            loops = jit["compilations"]
            time_per_loop = f"{jit['compile_ms'] / loops:.2f} ms" if loops else ""
            gain = [
                f"{evaluator_seconds:.3f} s",
                f"{jit_seconds:.3f} s",
                f"{evaluator_seconds / jit_seconds:.2f}x",
            ]
            rows.append(
                [name, *gain, str(loops), time_per_loop, _cell(jit, "compilations_on_reruns", "{}")]
            )
    return _markdown(rows)


def _balance_table(engines: Document) -> str:
    """Tabulates how much the busiest task read, and the projected time on a large cluster."""
    projection = f"Projection: the stage on {PROJECTED_CORES} cores"
    rows = [["Query", "Engine", "Tasks", "Busiest task's bytes", "Its rows", projection]]
    figures = {
        "tasks": "{}",
        "bytes_share": "{:.1%}",
        "rows_share": "{:.1%}",
        "projected_seconds": "{:.2f} s",
    }
    for name in engines[SPARK]["queries"]:
        for result in engines.values():
            cells = (_cell(result["queries"][name], *figure) for figure in figures.items())
            rows.append([name, result["title"], *cells])
    return _markdown(rows)


def _abbreviate(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _findings(engine: str, result: Document) -> list[str]:
    """Returns the sentences that summarise one engine's results."""
    queries = result["queries"]
    lines = []
    if reused := [name for name, entry in queries.items() if entry.get("reused")]:
        lines.append(f"Reused from an earlier run on this machine: {_abbreviate(reused)}.")
    if summary := result.get("summary"):
        lines.append(
            "{seconds:.1f} s against Spark's {spark_seconds:.1f} s for {queries} queries: "
            "{speed_up:.2f}x in total, {geometric_mean:.2f}x by geometric mean, and "
            "{worst[speed_up]:.2f}x at worst ({worst[query]}).".format_map(summary)
        )
        matching = sum(entry["status"] in ("ok", "more files") for entry in queries.values())
        lines.append(f"{matching} of {len(queries)} answers are Spark's.")
        if summary["shuffled_mib"] >= 1:
            shuffled = (
                "Shuffled {shuffled_mib:.0f} MiB, against Spark's {spark_shuffled_mib:.0f} MiB."
            )
            lines.append(shuffled.format_map(summary))
    planning = sum(entry.get("table_planning_seconds", 0) for entry in queries.values())
    if planning >= 1:
        lines.append(f"The table format spent {planning:.1f} s on choosing the files to read.")
    if peak := max(entry.get("mib_outside_heap") or 0 for entry in queries.values()):
        lines.append(f"Resident memory outside the heap peaked at {peak:.0f} MiB.")
    if engine in BELLOWS_ENGINES and summary:
        scans = [name for name, entry in queries.items() if entry.get("scans_native") is False]
        lines.append(
            f"Table scans stayed on the JVM in {_abbreviate(scans)}."
            if scans
            else "Every table scan was native."
        )
        on_jvm = jvm_operators(queries).items()
        lines += [f"{kind} stayed on the JVM in {_abbreviate(names)}." for kind, names in on_jvm]
        lines += [] if on_jvm else ["No operator stayed on the JVM."]
    for name, entry in queries.items():
        if entry["problem"]:
            problem = " ".join(entry["problem"].replace("`", "'").split())[:700]
            lines.append(f"{name}, {entry['status']}: `{problem}`")
    return lines


def render(results: Document) -> str:
    engines = results["engines"]
    parts = [f"# {results['title']}", results["conditions"], _times_table(engines)]
    if BELLOWS in engines and EVALUATOR in engines:
        parts.append(_jit_table(engines))
    if any("tasks" in entry for entry in engines[SPARK]["queries"].values()):
        parts.append(_balance_table(engines))
    for engine, result in engines.items():
        if lines := _findings(engine, result):
            parts += [f"## {result['title']}", "\n".join(f"- {line}" for line in lines)]
    return "\n\n".join(parts) + "\n"

"""Draws a chart of each query's speed-up over Spark, above its share of native operators."""

from itertools import cycle
from math import nan
from pathlib import Path

from matplotlib.figure import Figure

from bellows.compare.engines import (
    BELLOWS,
    BELLOWS_ENGINES,
    COMET,
    DUCKDB,
    EVALUATOR,
    SPARK,
    UNSPLIT,
)
from bellows.compare.results import Document

_COLOURS = {
    BELLOWS: "#d55e00",
    EVALUATOR: "#e69f00",
    UNSPLIT: "#cc79a7",
    COMET: "#0072b2",
    DUCKDB: "#999999",
}
_SPARE_COLOURS = ["#009e73", "#56b4e9", "#000000"]


def draw(results: Document, path: Path) -> None:
    engines = {name: result for name, result in results["engines"].items() if name != SPARK}
    spare = cycle(_SPARE_COLOURS)
    colours = {engine: _COLOURS.get(engine) or next(spare) for engine in engines}
    bellows_engine = next((engine for engine in BELLOWS_ENGINES if engine in engines), None)
    # Queries are sorted by their speed-up on Bellows, or without Bellows on the first engine.
    lead_queries = engines[bellows_engine or next(iter(engines))]["queries"]
    names = sorted(lead_queries, key=lambda name: -lead_queries[name].get("speed_up", 0))
    positions = range(len(names))

    figure = Figure(figsize=(max(8, 0.17 * len(names)), 6), layout="constrained")
    heights = [4, 1] if bellows_engine else [1]
    axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    speed_up_panel = axes[0]
    # A query's bars, one for each engine, together span 0.8, centred on its position.
    width = 0.8 / len(engines)
    for index, (engine, result) in enumerate(engines.items()):
        entries = [result["queries"][name] for name in names]
        # A query with a wrong answer gets no bar.
        speed_ups = [e.get("speed_up", nan) if e["status"] != "different" else nan for e in entries]
        shifted = [place - 0.4 + (index + 0.5) * width for place in positions]
        total = result["summary"].get("speed_up")
        label = result["title"] + (f": {total:.2f}x in total" if total else "")
        # Bars start at 1x, so that a slowdown points downwards.
        bar_heights = [speed_up - 1 for speed_up in speed_ups]
        speed_up_panel.bar(
            shifted, bar_heights, width, bottom=1, label=label, color=colours[engine]
        )
    speed_up_panel.set_yscale("log", base=2)
    speed_up_panel.axhline(1, color="black", linewidth=0.8)
    speed_up_panel.set_ylabel(f"Speed-up over {results['engines'][SPARK]['title']}")
    speed_up_panel.yaxis.set_major_formatter("{x:g}x")
    speed_up_panel.set_title(results["conditions"], fontsize="small")
    speed_up_panel.legend(frameon=False, ncols=min(len(engines), 3))
    if bellows_engine:
        native_panel = axes[1]
        shares = [100 * (lead_queries[name].get("native_share") or 0) for name in names]
        native_panel.bar(positions, shares, 0.8, color=colours[bellows_engine])
        native_panel.set(ylim=(0, 100), ylabel="Native\noperators (%)")
    axes[-1].set_xticks(positions, names, rotation=90 if len(names) > 8 else 0, fontsize="small")
    axes[-1].set_xlim(-0.7, len(names) - 0.3)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    figure.suptitle(results["title"])
    figure.savefig(path, dpi=110)

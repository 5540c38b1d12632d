"""`./build.sh compare`: prepares the data and engines, runs them, and writes the results."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from bellows.harness import tpcds, udfs
from bellows.harness.compare import (
    baselines,
    chart,
    engines,
    etl,
    etl_data,
    limits,
    results,
    table,
    workloads,
)
from bellows.harness.compare.comparison import Comparison
from bellows.harness.compare.options import Options, parse
from bellows.harness.compare.worker import WorkerError

_WARM_UPS = {
    "skew": workloads.SKEW_WARM_UP,
    "functions": workloads.FUNCTIONS_WARM_UP,
    "etl": etl.WARM_UP,
}


def _setup(options: Options, launches: dict[str, engines.Launch]) -> results.Document:
    machine, resources = baselines.machine(), options.resources
    conditions = [
        resources.master,
        f"{resources.memory_mib / 1024:g} GiB in all",
        str(machine["cpu"]),
        *(f"{key}={value}" for key, value in options.settings.items()),
    ]
    return {
        "title": options.title,
        "conditions": ", ".join(conditions),
        "machine": machine,
        "submit_arguments": {name: launch.submit_arguments for name, launch in launches.items()},
    }


def compare(options: Options) -> bool:
    """Whether every query ran and gave Spark's answer."""
    output = options.output
    output.mkdir(parents=True, exist_ok=True)
    tables, warm_up = options.tables, _WARM_UPS.get(options.suite, workloads.RANGE_WARM_UP)
    if options.suite == "etl":
        tables = etl_data.tables()
    elif options.suite == "limits":
        tables = limits.tables()
    elif options.suite != "sql" and any(query.reads_tables for query in options.queries):
        tables, warm_up = tpcds.tables(options.scale, options.partitioned), workloads.TABLE_WARM_UP
    launches = {
        engine: replace(
            engines.prepare(engine, options.resources, tables, warm_up, options.settings),
            measures_balance=options.suite == "skew",
            udfs={"functions": udfs.register, "etl": etl.register}.get(options.suite),
            directory=Path.cwd() if options.suite == "sql" else None,
        )
        for engine in options.engines
    }
    measured = Comparison(options.queries, launches, output, options.timeout, options.reuse).run()

    names = [query.name for query in options.queries]
    document = results.document(_setup(options, launches), names, measured)
    (output / "results.json").write_text(json.dumps(document, indent=1) + "\n")
    (output / "results.md").write_text(text := table.render(document))
    if len(launches) > 1:
        chart.draw(document, output / "chart.png")
    print(f"\n{text}\nThe results and the engines' logs are in {output}")
    return results.passed(document)


def main() -> int:
    # Engines run in sessions of their own, and are stopped only if this process unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return 0 if compare(parse(sys.argv[1:])) else 1
    except (WorkerError, subprocess.CalledProcessError, OSError) as error:
        print(f"compare: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())

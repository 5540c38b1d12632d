"""A real spark-submit, given nothing but the jar and the plugin's name."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from harness import session


@pytest.mark.parametrize("master", ["local[2]", "local-cluster[2,1,1024]"])
def test_spark_submit(master, tmp_path):
    submit = Path(sys.executable).with_name("spark-submit")
    application = Path(__file__).with_name("submitted_app.py")
    command = [submit, "--master", master, *session.WITH_BELLOWS, application, tmp_path]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    session.remove_executor_files((tmp_path / "application").read_text())

    results = json.loads((tmp_path / "results.json").read_text())
    assert results.pop("condition") == "DIVIDE_BY_ZERO"
    ids = range(100_000)
    assert {name: result["rows"] for name, result in results.items()} == {
        "aggregate": [[k, sum(2 * i for i in ids[::3] if i % 5 == k)] for k in range(5)],
        "broadcast": [[40_000, sum(i for i in ids if i % 5 < 2)]],
        "shuffled": [[50_000, sum(i % 5 for i in ids[:50_000])]],
    }
    for result in results.values():
        operators = [node for node in result["report"]["operators"] if not node["neutral"]]
        scans = [node for node in operators if "Scan" in node["name"]]
        assert scans
        assert all(scan["native"] and scan["metrics"]["numOutputRows"] > 0 for scan in scans)

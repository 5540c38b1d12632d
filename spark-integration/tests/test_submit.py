"""Runs a real spark-submit, given nothing but the jar and the plugin's name."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from bellows.compare import session
from bellows.compare.locations import JAR


def run_application(master, arguments, tmp_path):
    """Submits submitted_app.py and checks its answers. Returns each query's report, and the log."""
    submit = Path(sys.executable).with_name("spark-submit")
    application = Path(__file__).with_name("submitted_app.py")
    options = {
        f"spark.{jvm}.extraJavaOptions": session.SHORT_RUN_JVM_OPTIONS
        for jvm in ("driver", "executor")
    }
    arguments = [*arguments, *session.conf_arguments(options)]
    command = [submit, "--master", master, *arguments, application, tmp_path]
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
    return [result["report"] for result in results.values()], done.stdout + done.stderr


def test_a_library_that_cannot_load_leaves_plain_spark(tmp_path):
    broken = tmp_path / JAR.name
    with zipfile.ZipFile(JAR) as original, zipfile.ZipFile(broken, "w") as copy:
        for name in original.namelist():
            copy.writestr(name, b"no library" if name.endswith(".so") else original.read(name))
    arguments = [str(broken) if word == str(JAR) else word for word in session.PLUGIN_ARGUMENTS]
    reports, log = run_application("local[2]", arguments, tmp_path)
    assert log.count("Bellows cannot load its library") == 1
    assert not any(node["native"] for report in reports for node in report["operators"])


@pytest.mark.parametrize("master", ["local[2]", "local-cluster[2,1,1024]"])
def test_spark_submit(master, tmp_path):
    reports, _ = run_application(master, session.PLUGIN_ARGUMENTS, tmp_path)
    for report in reports:
        operators = [node for node in report["operators"] if not node["neutral"]]
        assert all(node["native"] for node in operators)
        scans = [node for node in operators if "Scan" in node["name"]]
        assert scans
        assert all(scan["native"] and scan["metrics"]["numOutputRows"] > 0 for scan in scans)

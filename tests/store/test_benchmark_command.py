import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

QUICK = """
import os, numpy
from benchmarks.rows import Row
def run():
    print("chatter")
    os.system("echo chatter")
    return [Row("quick [cpu]", numpy.float32(1), 3.0, 3.0, 2.0, "s")]
"""


@pytest.fixture
def benchmarks(tmp_path):
    folder = tmp_path / "benchmarks"
    folder.mkdir()
    for name in ("__init__.py", "__main__.py", "rows.py"):
        shutil.copy(Path(__file__).parents[2] / "benchmarks" / name, folder)
    (folder / "quick.py").write_text(QUICK)
    (folder / "study.py").write_text("raise SystemExit(7)\nLONG = True  # Hours.\ndef run(): ...")
    return lambda *arguments: subprocess.run(
        [sys.executable, "-m", "benchmarks", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )


def test_json_is_alone_on_stdout_and_long_benchmarks_are_not_even_imported(benchmarks):
    assert json.loads(benchmarks("--json").stdout) == [
        {"name": "quick [cpu]", "ours": 1, "baseline": 3, "ratio": 3, "target": 2, "unit": "s"}
    ]


def test_a_benchmark_is_run_by_name_and_a_wrong_name_gets_the_list(benchmarks):
    assert "quick [cpu]" in benchmarks("quick").stdout
    assert benchmarks("study").returncode == 7
    assert "{quick,study}" in benchmarks("rows").stderr


def test_a_benchmark_that_fails_is_named_and_costs_the_others_nothing(benchmarks, tmp_path):
    (tmp_path / "benchmarks/broken.py").write_text("import missing_baseline\ndef run(): ...")
    done = benchmarks("--json")
    assert [row["name"] for row in json.loads(done.stdout)] == ["quick [cpu]"]
    assert done.returncode == 1
    assert "no rows: broken" in done.stderr

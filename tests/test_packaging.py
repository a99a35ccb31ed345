import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_a_wheel_has_all_that_init_and_submit_need(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")

    def run(command, *words):
        code = f"from ogas_hpc import cli; assert '/site/' in cli.__file__; cli.{command}()"
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        options = {"cwd": tmp_path, "env": environment, "text": True}
        return subprocess.check_output([sys.executable, "-c", code, *words], **options)

    run("ogas", "init", "--site", "generic")
    assert "#SBATCH" in run("ogas_submit", "campaign.toml", "--dry-run")

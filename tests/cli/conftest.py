import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from ogas_hpc import cli
from ogas_hpc.config import read_campaign
from ogas_hpc.coordinator.endings import dismiss
from ogas_hpc.schedulers import open_scheduler
from ogas_hpc.store.directory import CampaignDirectory

# Its jobs are real, but stay in their set-up lines, so that the test plays the trainer's part.
CAMPAIGN = """
[problem]
solver = "solver.py:simulate"
[space]
speed = [-2, 2]
modes = { range = [0, 1], size = 2 }
scheme = { choices = ["=1+1", "[bold]weno"] }
[budget]
simulations = 4
steps = 100
[sampler]
method = "uniform"
[cluster]
scheduler = "local"
heartbeat = 0.2
setup = ["seq 30", "until [ -e go ]; do sleep 0.05; done", "echo last words", "exit 0"]
[cluster.solvers]
workers = 1
"""


class Result(NamedTuple):
    code: int
    out: str
    error: str


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    project = tmp_path / "my project"
    project.mkdir()
    (project / "flame.toml").write_text(CAMPAIGN)
    (project / "solver.py").write_text("def simulate(point): yield")
    monkeypatch.chdir(project)
    yield project
    for manifest in tmp_path.rglob("campaign.json"):
        dismiss(open_scheduler(manifest.parent, CampaignDirectory(manifest.parent).campaign))


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command line in this process, which saves the imports."""

    def run(program, *arguments):
        monkeypatch.setattr(sys, "argv", [program, *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            getattr(cli, program.replace("-", "_"))()
        out, error = capsys.readouterr()
        code = stop.value.code
        return Result(1, out, error + code) if isinstance(code, str) else Result(code, out, error)

    return run


@pytest.fixture
def prepare():
    """Make a campaign's directory, without jobs."""

    def prepare(*overrides, name="run"):
        file = Path("flame.toml")
        return CampaignDirectory.create(Path(name), read_campaign(file, overrides), file)

    return prepare

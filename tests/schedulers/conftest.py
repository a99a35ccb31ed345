import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.schedulers.stage import Stage
from tests.tools.sandbox import sandbox

ROOT = Path(__file__).parents[2]
COMMANDS = ("sbatch", "squeue", "scancel", "scontrol", "salloc")


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """Makes a campaign with these `[cluster]` settings, and ends its jobs afterwards."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    made = []

    def make(**settings):
        made.append(Stage(tmp_path, **settings))
        return made[-1]

    yield make
    for each in made:
        each.clear()


@pytest.fixture(scope="module")
def cluster():
    with sandbox("--nodes", "3", kill_wait=60) as login:
        yield shlex.join(login)


@pytest.fixture(scope="module")
def strict_cluster():
    # No cap on jobs beside it: the sandbox's would count arrays that this one then refuses.
    with sandbox("--max-array-size", "3", kill_wait=60) as login:
        yield shlex.join(login)


class Commands:
    """Slurm's commands on the PATH, each of which a test can wrap."""

    def __init__(self, folder, login):
        self.folder, self.login = folder, login
        folder.mkdir()
        self.mend()

    def mend(self):
        for name in COMMANDS:
            self.wrap(name, "real")

    def wrap(self, name, script):
        """In `script`, `real` is the real command, and `first` is true only once."""
        program = shutil.which(name, path=os.defpath)
        folder = shlex.quote(str(self.folder))
        draft = self.folder / "draft"
        draft.write_text(f"""#!/bin/bash
            arguments=("$@")
            if [[ $SLURM_CONF ]]; then real() {{ {program} "${{arguments[@]}}"; }}
            else real() {{ {self.login} {program} "${{arguments[@]}}"; }}; fi
            first() {{ mkdir {folder}/once 2>/dev/null; }}
            echo {name} >>{folder}/calls
            {script}
        """)
        draft.chmod(0o755)
        draft.rename(self.folder / name)

    def calls(self):
        """Those since the last time that this was asked."""
        file = self.folder / "calls"
        names = file.read_text().split() if file.exists() else []
        file.unlink(missing_ok=True)
        return names

    def run(self, *command):
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def queued(self):
        return self.run("squeue", "--noheader", "--array", "--format=%i").split()


def _on_path(login, tmp_path, monkeypatch):
    commands = Commands(tmp_path / "bin", login)
    monkeypatch.setenv("PATH", f"{commands.folder}:{os.environ['PATH']}")
    yield commands
    commands.mend()


@pytest.fixture
def slurm(cluster, tmp_path, monkeypatch, stage):
    yield from _on_path(cluster, tmp_path, monkeypatch)


@pytest.fixture
def strict_slurm(strict_cluster, tmp_path, monkeypatch, stage):
    yield from _on_path(strict_cluster, tmp_path, monkeypatch)

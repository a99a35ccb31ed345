"""A real campaign, driven through its commands as a user would."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

from ogas_hpc.store.directory import CampaignDirectory
from tests.tools.waiting import until

SMALL = {
    "problem.solver": "kdv1d",
    "problem.grid": 64,
    "problem.frames": 20,
    "budget.simulations": 40,
    "budget.steps": 120,
    "validation.frames": 20,
    "training.batch": 16,
    "validation.simulations": 8,
    "calibration.simulations": 0,
    "checkpoint.every_steps": 30,
    "cluster.transport": "socket",
    "cluster.poll": 2,
}
"""Settings of a campaign that takes seconds."""


class Campaign:
    """`login` runs a command in a Slurm sandbox. Without it, the campaign is local."""

    def __init__(self, folder, settings=(), login=(), solver=None):
        self.folder, self.path, self.login = folder, folder / "run", list(login)
        self.settings = {**SMALL, "cluster.scheduler": "slurm" if login else "local"}
        if solver:
            (folder / "solver.py").write_text(solver)
            for key in ("problem.grid", "problem.frames", "validation.frames"):
                del self.settings[key]
            self.settings["problem.solver"] = "solver.py:simulate"
        self.settings |= dict(settings)
        self.file = folder / "campaign.toml"
        self.file.write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in self.settings.items()))
        self._mark = uuid.uuid4().hex
        self.environment = {**os.environ, "CAMPAIGN_UNDER_TEST": self._mark}
        for name in ("PYTHONDONTWRITEBYTECODE", "OMP_NUM_THREADS"):  # As in a user's shell.
            self.environment.pop(name, None)
        self._memory = self._shared_memory()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.login:
            self.command("scancel", "--me", check=False)
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()

    def command(self, *words, check=True):
        program = Path(sys.executable).with_name(words[0])
        words = [program if program.exists() else words[0], *words[1:]]
        done = subprocess.run(
            [*self.login, *map(str, words)], env=self.environment, capture_output=True, text=True
        )
        assert not (check and done.returncode), f"{done.stdout}{done.stderr}\n{self.logs()}"
        return done

    def submit(self, *words, **options):
        return self.command("ogas-submit", self.file, "--dir", self.path, *words, **options)

    def resume(self, *words, **options):
        return self.command("ogas-submit", "--resume", self.path, *words, **options)

    def ask(self, command, *words):
        return json.loads(self.command("ogas", command, self.path, "--json", *words).stdout)

    @property
    def directory(self):
        return CampaignDirectory(self.path)

    def until(self, condition, seconds=240):
        """Wait for a condition on the status file."""
        return until(lambda: condition(self.directory.status()), seconds, self.logs)

    def reach(self, step):
        self.until(lambda status: status.step >= step or status.ended)

    def let_sampler_catch_up(self):
        """Slow the ranks until a point is steered, or a small campaign may outrun its sampler."""
        self.reach(1)
        ranks = self.processes("ogas_hpc.roles.rank")
        while {each.source for each in self.directory.simulations()} == {"uniform"}:
            for number, seconds in ((signal.SIGSTOP, 1), (signal.SIGCONT, 0.1)):
                for rank in ranks:
                    rank.send_signal(number)
                time.sleep(seconds)

    def wait(self, seconds=240):
        """Return the status once the campaign has ended, and so have all its processes."""
        until(lambda: not self.processes() and not self.queued(), seconds, self.logs, pause=0.5)
        return self.ask("status")

    def assert_finished(self, steps=None, simulations=None):
        status = self.wait()
        assert status["state"] == "finished", f"{status}\n{self.logs()}"
        assert status["step"] == (steps or self.settings["budget.steps"])
        budget = simulations or self.settings["budget.simulations"]
        counts, listed = status["simulations"], self.ask("simulations")
        assert (counts["done"] + counts["failed"], counts["running"]) == (budget, 0)
        assert [each["id"] for each in listed] == list(range(budget))
        assert sum(each["state"] == "done" for each in listed) == counts["done"]
        assert not self._shared_memory() - self._memory
        return status

    def job(self, role, state="running"):
        jobs = self.ask("status")["jobs"]
        return next((j["id"] for j in jobs if (j["role"], j["state"]) == (role, state)), None)

    def queued(self):
        return self.command("squeue", "-h", "-o", "%i").stdout.split() if self.login else []

    def processes(self, containing=""):
        """The living ones that this campaign has started."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                ours = process.environ().get("CAMPAIGN_UNDER_TEST") == self._mark
                if ours and containing in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def logs(self, lines=40):
        files = sorted(self.path.glob("logs/*"))
        tails = [[f"== {file.name}", *file.read_text().splitlines()[-lines:]] for file in files]
        return "\n".join(line for tail in tails for line in tail)

    def _shared_memory(self):
        """What lies in the /dev/shm of each sandbox node. A local one is shared with strangers."""
        found = set()
        for process in psutil.process_iter() if self.login else ():
            with contextlib.suppress(psutil.Error, OSError):
                settings = f"SLURM_CONF={process.environ().get('SLURM_CONF')}"
                if process.name() == "slurmd" and settings in self.login:
                    found |= set(Path(f"/proc/{process.pid}/root/dev/shm").iterdir())
        return found

"""An old campaign against its own youth: 5,000 connected workers, and a million simulations.

All is real but the workers, which `crowd` plays. For another size:
`python -m benchmarks.scale WORKERS SIMULATIONS`.
"""

import re
import resource
import shlex
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.crowd import FRAMES
from benchmarks.rows import Row
from tests.tools.campaign import Campaign

LONG = True
YOUNG, OLD = (0.15, 0.35), (0.75, 0.95)
"""Shares of the budget. The buffer is full well before the first."""
PROCESSES = {"coordinator": "roles.coordinator", "buffer service": "roles.buffer_service"}
TASKS = 5
SIMULATIONS_PER_STEP = 250
FLAT = 0.9

CODE = """
import torch

def simulate(point):
    raise AssertionError("the crowd stands in for this")

def build(layout):
    class Pointwise(torch.nn.Conv1d):
        def forward(self, x, conditions):
            return super().forward(x)

    return Pointwise(layout.inputs, layout.outputs, 1)
"""


@dataclass
class Look:
    done: int
    cpu: dict[str, float]
    memory: dict[str, float]
    status: float
    checkpoints: list[float]
    stored: int


def run(workers: int = 5000, simulations: int = 1_000_000) -> list[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        campaign_of(Path(folder), workers, simulations) as campaign,
    ):
        campaign.submit()
        looks = [look(campaign, share * simulations, workers) for share in (*YOUNG, *OLD)]
        status = campaign.wait(seconds=3600)
        whole = status["state"] == "finished" and status["simulations"]["done"] == simulations
        assert whole, campaign.logs()
        assert campaign.directory.journal().incarnation == 1, campaign.logs()
    young, old = figures_between(*looks[:2]), figures_between(*looks[2:])
    return [
        Row(f"scale {name}", figure, young[name][0], young[name][0] / figure, FLAT, unit)
        for name, (figure, unit) in old.items()
    ]


def campaign_of(folder: Path, workers: int, simulations: int, checkpoints: int = 25) -> Campaign:
    steps = simulations // SIMULATIONS_PER_STEP
    crowd = shlex.join([sys.executable, "-m", "benchmarks.crowd", str(folder / "run")])
    root = shlex.quote(str(Path(__file__).parents[1]))
    settings = {
        "space.viscosity": [0, 1],
        "budget.simulations": simulations,
        "budget.steps": steps,
        "sampler.method": "uniform",
        "surrogate.model": "solver.py:build",
        "training.batch": 2 * SIMULATIONS_PER_STEP,
        "validation.simulations": 0,
        "buffer.size": 8 * workers * FRAMES.nbytes,
        "checkpoint.every_steps": steps // checkpoints,
        "cluster.solvers.workers": workers,
        "cluster.solvers.workers_per_task": workers // TASKS,
        "cluster.solvers.setup": [f"cd {root}", f"exec {crowd}"],
    }
    return Campaign(folder, settings, solver=CODE)


def look(campaign: Campaign, done: float, workers: int) -> Look:
    while (status := campaign.directory.status()).simulations.done < done:
        assert not status.ended, campaign.logs()
        time.sleep(0.05)
    assert status.workers == workers, campaign.logs()
    # The status file is up to half a second old, so the figures go with its next version.
    found: dict[str, psutil.Process] = {k: campaign.processes(v)[0] for k, v in PROCESSES.items()}
    stale = campaign.directory.status().updated
    while (status := campaign.directory.status()).updated == stale:
        time.sleep(0.01)
    log = "".join(file.read_text() for file in campaign.path.glob("logs/trainer-*"))
    newest = campaign.directory.checkpoints.paths()[-1:]
    seen = Look(
        status.simulations.done,
        {name: sum(process.cpu_times()[:2]) for name, process in found.items()},
        {name: process.memory_info().rss / 2**20 for name, process in found.items()},
        status_seconds(campaign),
        [float(seconds) for seconds in re.findall(r"committed \S+ in (\S+) s", log)],
        sum(file.stat().st_size for path in newest for file in path.rglob("*")),
    )
    print(seen, file=sys.stderr, flush=True)
    return seen


def status_seconds(campaign: Campaign) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    campaign.ask("status")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def figures_between(first: Look, last: Look) -> dict[str, tuple[float, str]]:
    figures = {}
    for name in PROCESSES:
        each = (last.cpu[name] - first.cpu[name]) / (last.done - first.done)
        figures[f"{name} time"] = 1e6 * each, "CPU µs per simulation"
        figures[f"{name} memory"] = last.memory[name], "MiB"
    checkpoints = last.checkpoints[len(first.checkpoints) :]
    figures["checkpoint time"] = statistics.median(checkpoints), "s"
    figures["checkpoint size"] = last.stored / 2**20, "MiB"
    figures["status"] = min(first.status, last.status), "CPU s"
    return figures


if __name__ == "__main__":
    for row in run(*map(int, sys.argv[1:])):
        print(row)

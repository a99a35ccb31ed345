"""A thousand short simulations under a real Slurm, against one submitit job for each.

Both sides run four at once, and are timed from submission until the last result is in. Ours
includes starting the trainer, and a little training. The baseline's fifty are one job array,
which is submitit's quickest way, and its time is multiplied by twenty.
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rows import Row
from tests.tools.campaign import Campaign
from tests.tools.sandbox import AVAILABLE, sandbox

SIMULATIONS, TIMED, AT_ONCE = 1000, 50, 4

SOLVER = """
import numpy as np

def simulate(point):
    u = np.sin(np.linspace(0, 2 * np.pi, 128, endpoint=False))[None]
    for _ in range(20):
        yield u
        for _ in range(5):
            u = u + point["diffusivity"] * (np.roll(u, 1) - 2 * u + np.roll(u, -1))

def frames(point):
    return np.stack(list(simulate(point)))
"""

BASELINE = f"""
import os, time, numpy, submitit, solver

os.chdir(os.path.dirname(solver.__file__))
executor = submitit.SlurmExecutor("submitit")
executor.update_parameters(time=10, array_parallelism={AT_ONCE})
points = [{{"diffusivity": value}} for value in numpy.linspace(0.1, 0.4, {TIMED})]
began = time.perf_counter()
jobs = executor.map_array(solver.frames, points)
while not all(job.paths.result_pickle.exists() for job in jobs):
    time.sleep(0.05)
print(time.perf_counter() - began)
assert all(job.result().shape == (20, 1, 128) for job in jobs)
"""


def run() -> list[Row]:
    if not AVAILABLE:
        print("dispatch is left out: it needs root and Slurm", file=sys.stderr)
        return []
    settings = {
        "space.diffusivity": [0.1, 0.4],
        "budget.simulations": SIMULATIONS,
        "budget.steps": 20,
        "sampler.method": "uniform",
        "validation.simulations": 0,
        "cluster.transport": "auto",
        "cluster.solvers.workers": AT_ONCE,
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        sandbox() as login,
        Campaign(Path(folder), settings, login, SOLVER) as campaign,
    ):
        ours = time_campaign(campaign)
        script = Path(folder, "baseline.py")
        script.write_text(BASELINE)
        baseline = float(campaign.command("python", script).stdout) * SIMULATIONS / TIMED
    return [Row("dispatch 1,000 simulations", ours, baseline, baseline / ours, 20, "s")]


def time_campaign(campaign: Campaign) -> float:
    began = time.perf_counter()
    campaign.submit()
    campaign.until(lambda status: status.simulations.done == SIMULATIONS or status.ended)
    seconds = time.perf_counter() - began
    campaign.assert_finished()
    return seconds

"""The share of a campaign's training time that checkpoints take away.

Each step of a real campaign is timed from inside its model. The stall is what the steps between a
snapshot and its commit take beyond those just before or after, whichever are quicker. So it
includes the writers' contention.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.rows import Row
from tests.tools.campaign import Campaign

LONG = True
EVERY, STEPS, NEAR = 500, 2000, 50
TIMED_MODEL = """
import os, time
from ogas_hpc.surrogates.architecture import NETWORKS, SIZES

def build(layout):
    network = NETWORKS["unet"](layout, **SIZES["unet", "laptop"])
    times = open(os.path.join(os.path.dirname(__file__), "times"), "w", buffering=1)
    weight = next(network.parameters())
    weight.register_hook(lambda _: print(time.time(), file=times))
    return network
"""
LARGE_SOLVER = """
import numpy as np

def simulate(point):
    noise = np.random.default_rng(0).normal(size=(1, 32, 32)).astype("float32")
    for time in range(2622):  # 400 simulations make 4 GiB.
        yield noise * (1 + point["rate"] * time)
"""
DEFAULTS = {
    "budget.simulations": 400,
    "budget.steps": STEPS,
    "checkpoint.every_steps": EVERY,
    "training.batch": 32,
    "validation.simulations": 0,
    "surrogate.model": "model.py:build",
}


def run() -> list[Row]:
    usual = {**DEFAULTS, "problem.grid": 128, "problem.frames": 77}
    # All frames arrive before the first step, so the first checkpoint has all 4 GiB to write.
    large = {"space.rate": [0, 1e-3], "buffer.size": "4.1 GiB", "buffer.slack": 400}
    large |= {**DEFAULTS, "sampler.method": "uniform", "buffer.watermark": 400 * 2620}
    stalls = {"kdv1d": _stall(usual, None), "4 GiB buffer": _stall(large, LARGE_SOLVER)}
    return [
        Row(f"checkpoint, {name}", 100 * (1 - stall), 100, 1 - stall, 0.98, "% of time training")
        for name, stall in stalls.items()
    ]


def _stall(settings: dict, solver: str | None) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        Campaign(Path(folder), {**settings, "checkpoint.keep": 10}, solver=solver) as campaign,
    ):
        Path(folder, "model.py").write_text(TIMED_MODEL)
        campaign.submit()
        campaign.until(lambda status: status.ended, seconds=1800)
        paths = campaign.assert_finished()["checkpoints"]
        commits = [(campaign.path / path / "zarr.json").stat().st_mtime for path in paths]
        ends = np.loadtxt(Path(folder, "times"))
    assert len(ends) == STEPS
    seconds, excess = np.diff(ends), 0.0
    # The last checkpoint follows the last step. After a commit, the kept ones are verified.
    for number, committed in enumerate(commits[: STEPS // EVERY - 1], start=1):
        first, last = number * EVERY - 1, np.searchsorted(ends, committed + 0.5)
        assert last - first < EVERY - 2 * NEAR, "the checkpoints overlap"
        usual = min(seconds[first - NEAR : first].mean(), seconds[last : last + NEAR].mean())
        excess += seconds[first:last].sum() - (last - first) * usual
    return float(excess / seconds[: STEPS - EVERY].sum())

"""The commands of a login node against `import torch`, which none of them may need.

Each figure is the best wall time of several, taken in turn, with bytecode compiled.
"""

import tempfile
import time
from pathlib import Path

from benchmarks.rows import Row
from tests.tools.campaign import Campaign

JOBS = Path(__file__).parents[1] / "jobs"
ROUNDS = 5


def run() -> list[Row]:
    settings = {"budget.steps": 10, "sampler.method": "uniform"}
    with tempfile.TemporaryDirectory() as folder, Campaign(Path(folder), settings) as campaign:
        campaign.submit("--wait")
        dry = ["--dry-run", "--dir", Path(folder, "dry"), "--set", "cluster.scheduler=slurm"]
        commands = {
            "torch": ["python", "-c", "import torch"],
            "ogas --help": ["ogas", "--help"],
            "ogas status": ["ogas", "status", campaign.path],
            "--dry-run, built-in solver": ["ogas-submit", JOBS / "ks2d.toml", *dry],
            "--dry-run, own solver": ["ogas-submit", JOBS / "own_python/campaign.toml", *dry],
        }
        times = [{k: timed(campaign, v) for k, v in commands.items()} for _ in range(ROUNDS)]
    best = {name: min(each[name] for each in times) for name in commands}
    torch = best.pop("torch")
    return [
        Row(f"startup {name}", ours, torch, torch / ours, 2, "s") for name, ours in best.items()
    ]


def timed(campaign: Campaign, words: list[object]) -> float:
    began = time.perf_counter()
    campaign.command(*words)
    return time.perf_counter() - began

"""The laptop campaigns of jobs/, run as they are, against predicting no change."""

import tempfile
import time
from pathlib import Path

from benchmarks.rows import Row
from tests.tools.campaign import Campaign

LONG = True
JOBS = Path(__file__).parents[1] / "jobs"
TARGETS = {"kdv1d": 10, "ks1d": 5, "ks2d": 5, "gray_scott": 5, "kolmogorov": 5}


def run() -> list[Row]:
    return [measure(name) for name in TARGETS]


def measure(name: str) -> Row:
    with tempfile.TemporaryDirectory() as folder, Campaign(Path(folder)) as campaign:
        campaign.file = JOBS / f"{name}.toml"
        began = time.monotonic()
        campaign.submit("--wait")
        label = f"campaigns {name}, in {time.monotonic() - began:.0f} s"
        errors = campaign.ask("evaluate")
    ours, unchanged = errors["mean"], errors["persistence"]
    return Row(label, ours, unchanged, unchanged / ours, TARGETS[name], "nRMSE")

"""The simulation log, boiled down in one pass to counts and an even sample."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ogas_hpc.domain import SimulationRecord
from ogas_hpc.store.simulations import read_log

_SAMPLE = 3000


@dataclass
class Runs:
    sample: dict[int, SimulationRecord] = field(default_factory=dict)
    sources: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    first_failures: dict[str, SimulationRecord] = field(default_factory=dict)
    """One of each kind."""
    retried: int = 0
    """Simulations that took several attempts, and were done in the end."""


def tally(log: Path) -> Runs:
    runs, stride, issued = Runs(), 1, 0
    for record in read_log(log):
        if record.id >= issued:  # Its first line: numbers are handed out in order.
            issued = record.id + 1
            runs.sources[record.source] += 1
        if record.state == "failed":
            runs.failures[kind := str(record.failure)] += 1
            runs.first_failures.setdefault(kind, record)
        elif record.state == "done" and record.attempts > 1:
            runs.retried += 1
        if record.id % stride == 0:
            runs.sample[record.id] = record
            if len(runs.sample) > _SAMPLE:
                stride *= 3  # Not 2: Sobol points with even numbers fill only half of the space.
                runs.sample = {n: each for n, each in runs.sample.items() if n % stride == 0}
    return runs

"""Seeded kills, freezes and requeues of every role, in a private Slurm cluster. Needs root.

Each run's verdict is kept under runs/chaos, so a study that was stopped goes on where it was.
"""

import contextlib
import json
import random
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import psutil

from benchmarks.rows import Row
from ogas_hpc.store.checkpoints import Checkpoint
from tests.tools.campaign import Campaign
from tests.tools.sandbox import sandbox

LONG = True
RUNS, UNDISTURBED, FAULTS_IN_A_RUN = 30, 6, 3
SIMULATIONS, STEPS, WINDOWS = 60, 300, 18
SETTINGS = {
    "budget.simulations": SIMULATIONS,
    "budget.steps": STEPS,
    "validation.simulations": 16,
    "checkpoint.every_steps": 50,
    "cluster.trainer.nodes": 2,
    "cluster.heartbeat": 6,
    "cluster.patience": 60,
    "cluster.grace": 20,
}
PROCESSES = {
    "solver": "-m ogas_hpc.client.simulator",
    "worker": "ogas_hpc.roles solvers",
    "sampler": "ogas_hpc.roles sampler",
    "trainer node": "ogas_hpc.roles trainer",
    "buffer service": "-m ogas_hpc.roles.buffer_service",
    "rank": "-m ogas_hpc.roles.rank",
    "coordinator": "-m ogas_hpc.roles.coordinator",
    "MPI child": "-m ogas_hpc.transport.mpi",
}
SIGNALS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}
SLURM_COMMANDS = {
    "requeue": ["scontrol", "requeue"],
    "warn": ["scancel", "--signal=USR2"],
    "cancel": ["scancel"],
}
FAULTS = [
    *product(SIGNALS, [*PROCESSES, "trainer job"]),
    *product(["requeue", "warn"], ["solvers", "sampler", "trainer"]),
    ("cancel", "solvers"),
    ("kill", "everything"),
]

Fault = tuple[str, str]


def faults_of(seed: int) -> list[Fault]:
    """Deal from shuffled decks, so that each fault comes up about as often as any other."""
    decks = [random.Random(deck).sample(FAULTS, len(FAULTS)) for deck in range(seed + 1)]
    dealt = [fault for deck in decks for fault in deck]
    return dealt[seed * FAULTS_IN_A_RUN : (seed + 1) * FAULTS_IN_A_RUN]


def trial(folder: Path, seed: int, transport: str, faults: Sequence[Fault]) -> float:
    """Run one campaign, assert that it ends whole, and return its held-out error."""
    draw = random.Random(seed)
    settings = {**SETTINGS, "cluster.transport": transport}
    with sandbox("--nodes", "4") as login, Campaign(folder, settings, login) as campaign:
        campaign.submit()
        steps = sorted(draw.sample(range(1, STEPS - 100), len(faults)))
        for step, fault in zip(steps, faults, strict=True):
            campaign.reach(step)
            time.sleep(draw.uniform(0, 0.3))
            while not (_inflict(campaign, fault, draw) or campaign.directory.status().ended):
                time.sleep(0.1)
            assert not campaign.directory.status().ended, f"it ended before {fault}"
        status = campaign.assert_finished()
        assert status["simulations"]["done"] == SIMULATIONS
        assert status["held_out"]["done"] == SETTINGS["validation.simulations"]
        # The buffer is large, so it ends with each frame that was stored.
        assert status["buffer"]["windows"] == SIMULATIONS * WINDOWS
        assert _stored(campaign.path / status["checkpoints"][-1]) == list(range(SIMULATIONS))
        return float(status["evaluation"]["mean"])


def run() -> list[Row]:
    calm = [_verdict("undisturbed", seed, []) for seed in range(UNDISTURBED)]
    rough = [_verdict("chaos", seed, faults_of(seed)) for seed in range(RUNS)]
    usual = statistics.median(error for error in calm if error is not None)
    errors = [error for error in rough if error is not None]
    median, worst = statistics.median(errors), max(errors)
    return [
        Row("chaos runs that end whole", len(errors), RUNS, len(errors) / RUNS, 1, "runs"),
        Row("chaos median error", median, usual, usual / median, 1 / 1.2, "nRMSE"),
        Row("chaos worst error", worst, usual, usual / worst, 1 / 2, "nRMSE"),
    ]


def _verdict(kind: str, seed: int, faults: Sequence[Fault]) -> float | None:
    file = Path("runs/chaos", f"{kind}-{seed}.json")
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        needs_mpi = any(target == "MPI child" for _, target in faults)
        transport = "mpi" if seed % 2 or needs_mpi else "socket"
        verdict = {"transport": transport, "faults": faults, "error": None, "problem": None}
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            try:
                verdict["error"] = trial(Path(folder), seed, transport, faults)
            except AssertionError as problem:
                verdict["problem"] = f"line {problem.__traceback__.tb_next.tb_lineno}: {problem}"
        verdict["seconds"] = round(time.monotonic() - began)
        file.write_text(json.dumps(verdict))
        print(kind, seed, verdict, file=sys.stderr)
    return json.loads(file.read_text())["error"]


def _inflict(campaign: Campaign, fault: Fault, draw: random.Random) -> bool:
    """Say whether there was something to strike."""
    action, target = fault
    if action in SLURM_COMMANDS:
        job = campaign.job(target)
        return (
            bool(job) and not campaign.command(*SLURM_COMMANDS[action], job, check=False).returncode
        )
    if target == "everything":
        victims = _pythons(campaign, "m ogas_hpc.")
    elif target == "trainer job":
        victims = _pythons(campaign, PROCESSES["trainer node"])
        victims += [child for victim in victims for child in victim.children(recursive=True)]
    else:
        victims = _pythons(campaign, PROCESSES[target])
        victims = [draw.choice(victims)] if victims else []
    for victim in victims:
        with contextlib.suppress(psutil.NoSuchProcess):
            victim.send_signal(SIGNALS[action])
    return bool(victims)


def _pythons(campaign: Campaign, words: str) -> list[psutil.Process]:
    found = []
    for process in campaign.processes(words):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name().startswith("python"):
                found.append(process)
    return found


def _stored(path: Path) -> list[int]:
    """The simulations in the buffers of all nodes, each as often as it is there."""
    checkpoint = Checkpoint(path)
    tables = [checkpoint.read(part) for part in checkpoint.parts if part.startswith("buffer")]
    return sorted(int(row[0]) for table in tables for row in table["attempts"])

"""The campaigns behind `tail`.

Finished ones are listed in runs/tail/runs.jsonl, so the same command goes on after an interruption.
"""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import msgspec
import psutil
import torch

from ogas_hpc.compare import Run, Study
from ogas_hpc.store.directory import GENERATED, CampaignDirectory
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.surrogates import load
from ogas_hpc.training.assessment.evaluation import evaluate

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "runs" / "tail"
SEEDS = (0, 1, 2)
PROBLEMS = ("kdv1d", "ks1d", "ks2d", "gray_scott", "kolmogorov")
TUNED_ON = ("kdv1d", "ks2d")
STEPS = 600

PAPER, UNIFORM, PAIR = "preset=paper", "sampler.method=uniform", "surrogate.members=2"
EVERYWHERE = {
    "paper uniform": [PAPER, UNIFORM],
    "paper": [PAPER, "validation.generated=20"],
    "default": [],
    "default uniform": [UNIFORM],
    "default half": [],
}
# Samplers that need two members are compared with others that have two.
WHERE_TUNED = {
    "default sobol": ["sampler.method=sobol"],
    "default breed": ["sampler.method=breed"],
    "default pair": [PAIR],
    "default sbal": ["sampler.method=sbal"],
    "default top-k": ["sampler.method=top-k"],
    "paper sobol": [PAPER, "sampler.method=sobol"],
    "paper breed": [PAPER, "sampler.method=breed"],
    "paper biased": [PAPER, "sampler.debias=false"],
    "paper uniform pair": [PAPER, UNIFORM, PAIR],
    "paper uncertainty": [PAPER, "sampler.signal=uncertainty"],
    "paper sbal": [PAPER, "sampler.method=sbal"],
    "paper top-k": [PAPER, "sampler.method=top-k"],
}
GENERATORS = ("paper", "paper biased", "paper uncertainty")
SLOW_SAMPLERS = (*GENERATORS, "paper sbal", "paper top-k", "default sbal", "default top-k")
Key = tuple[str, str, int]


class Records:
    """Runs by problem, variant and seed."""

    def __init__(self) -> None:
        self._file, self._lock = FOLDER / "runs.jsonl", threading.Lock()
        FOLDER.mkdir(parents=True, exist_ok=True)
        self._file.touch()
        decoder = msgspec.json.Decoder(tuple[str, Run], dec_hook=lambda kind, text: kind(text))
        lines = decoder.decode_lines(self._file.read_bytes())
        self.runs = {(problem, one.variant, one.seed): one for problem, one in lines}

    def add(self, problem: str, one: Run) -> None:
        with self._lock, self._file.open("ab") as file:
            file.write(msgspec.json.encode((problem, one), enc_hook=str) + b"\n")
            self.runs[problem, one.variant, one.seed] = one
        print(problem, one.variant, one.seed, f"p99 {one.evaluation.p99:.3g}", file=sys.stderr)


def plan() -> Iterator[Key]:
    """The most telling campaigns come first."""
    for variants, problems in ((EVERYWHERE, PROBLEMS), (WHERE_TUNED, TUNED_ON)):
        for seed in SEEDS:
            yield from ((problem, variant, seed) for variant in variants for problem in problems)


def complete(records: Records) -> None:
    torch.set_num_threads(1)
    futures: dict[Key, Future[None]] = {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for key in plan():
            if key not in records.runs:
                futures[key] = pool.submit(_run, records, key, dict(futures))
    for future in futures.values():
        future.result()


def _run(records: Records, key: Key, earlier: dict[Key, Future[None]]) -> None:
    problem, variant, seed = key
    # A problem's first campaign simulates the held-out set.
    wait([future for other, future in earlier.items() if other[0] == problem][:1])
    finished = _campaign(key)
    if variant.startswith("paper") and finished.evaluation.mean > finished.evaluation.persistence:
        finished = _campaign(key, slower=True)  # A baseline that diverged would flatter us.
    if variant == "paper":
        generated = HeldOut(CampaignDirectory(finished.directory).held_out(GENERATED))
        if (uniform := (problem, "paper uniform", seed)) in earlier:
            earlier[uniform].result()
        for each in (finished, records.runs[uniform]):
            errors = evaluate(load(each.directory), generated.trajectories())
            name = f"{each.variant} on generated"
            records.add(problem, msgspec.structs.replace(each, variant=name, evaluation=errors))
    records.add(problem, finished)


def _campaign(key: Key, slower: bool = False) -> Run:
    problem, variant, seed = key
    parent = FOLDER / problem / ("slower" if slower else "")
    variants = {variant: settings(problem, variant, slower)}
    study = Study(ROOT / "jobs" / f"{problem}.toml", variants, [seed], parent)
    folder = parent / f"{variant.replace(' ', '-')}-seed{seed}"
    with sampler_keeping_up(folder) if variant in SLOW_SAMPLERS else nullcontext():
        [finished] = study.run()
    return finished


@contextmanager
def sampler_keeping_up(folder: Path) -> Iterator[None]:
    """Suspend a campaign's training while its sampler works, as if that had the fastest hardware.

    The paper's generator needs five times the CPU of these small surrogates. Left to fall behind,
    it would hardly steer, and be too easy to beat.
    """
    ended = threading.Event()

    def find(word: str) -> psutil.Process | None:
        processes = psutil.process_iter(["cmdline"])
        own = (p for p in processes if {word, str(folder)} <= {*(p.info["cmdline"] or ())})
        return next((p for p in own if "supervisor.py" not in str(p.info["cmdline"])), None)

    def hold() -> None:
        while not ended.wait(0.5):
            rank, sampler = find("ogas_hpc.roles.rank"), find("sampler")
            with suppress(psutil.Error):
                try:
                    while rank and sampler and not ended.wait(0.02):
                        (rank.suspend if sampler.status() == "running" else rank.resume)()
                finally:
                    if rank:
                        rank.resume()

    holder = threading.Thread(target=hold)
    holder.start()
    try:
        yield
    finally:
        ended.set()
        holder.join()


def settings(problem: str, variant: str, slower: bool) -> list[str]:
    line, half, gpu = problem.endswith("1d"), "half" in variant, torch.cuda.is_available()
    shared = {
        "problem.grid": 128 if line else 32,
        "problem.batch": 4,
        "budget.simulations": (300 if line else 160) // (2 if half else 1),
        "budget.steps": STEPS * 2 // 5 if half else STEPS,
        "training.batch": 16 if line else 8,
        "training.unroll": 2,
        "validation.simulations": 200 if line else 80,
        "validation.every_steps": STEPS,
        "validation.directory": FOLDER / problem / "held-out",
        "calibration.simulations": 0,
        "checkpoint.every_steps": STEPS,
        "cluster.solvers.workers": 1,
        "cluster.transport": "socket",
        "cluster.trainer.gpus": int(gpu),
        "cluster.sampler.gpus": int(gpu and variant in GENERATORS),
    }
    if variant.startswith("paper"):  # Its best rates. On ks2d, 1e-2 diverged in one run of three.
        shared["training.learning_rate"] = (1e-2 if line else 7e-3) / (2 if slower else 1)
    return [f"{key}={value}" for key, value in shared.items()] + (EVERYWHERE | WHERE_TUNED)[variant]

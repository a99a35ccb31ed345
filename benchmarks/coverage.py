"""Do bands hold 1,000 fresh simulations as often as they say, after a steered campaign?"""

import math
import shutil
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import betabinom

import ogas_hpc
from benchmarks.rows import Row
from ogas_hpc.config.references import import_reference
from ogas_hpc.domain.uncertainty import LEVELS
from ogas_hpc.solvers import load_solver
from ogas_hpc.uncertainty import BandWarning
from tests.tools.campaign import Campaign

LONG = True
JOBS = Path(__file__).parents[1] / "jobs"
FRESH, ROLLOUT, CONFIDENCE = 1000, 20, 0.99
SIZES = (100, 1000)
"""Of the calibration set: the default, and on the grid also one that makes the test sharper."""
WIDTHS = ("scaled", "constant")
COARSE = "\n\ndef coarse(point):\n    yield from simulate(point, resolution=12)\n"


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [row for name in ("kdv1d", "cylinder") for row in study(name, Path(folder, name))]


def study(name: str, folder: Path) -> list[Row]:
    settings, rows = {"surrogate.members": 2, "cluster.transport": "socket"}, []
    folder.mkdir()
    with Campaign(folder) as campaign:
        campaign.file = JOBS / f"{name}.toml"
        if name == "cylinder":
            job = shutil.copytree(JOBS / name, folder / "job")
            (job / "solver.py").write_text((job / "solver.py").read_text() + COARSE)
            campaign.file = job / "campaign.toml"
            settings |= {"problem.solver": f"{job}/solver.py:coarse", "budget.steps": 1200}
        settings |= {"cluster.scheduler": "local", "calibration.simulations": SIZES[0]}
        campaign.submit("--wait", *(f"--set={key}={value}" for key, value in settings.items()))
        steered = sum(each["source"] == "generated" for each in campaign.ask("simulations"))
        print(f"{name}: {steered} training points were generated", file=sys.stderr)
        runs = fresh_runs(campaign)
        for size in SIZES if name == "kdv1d" else SIZES[:1]:
            if size != SIZES[0]:
                campaign.resume("--wait", f"--set=calibration.simulations={size}")
            rows += measure(name, ogas_hpc.load(campaign.path), runs)
    return rows


def fresh_runs(campaign: Campaign) -> list[tuple[dict, list]]:
    """At uniform points, from a generator that the campaign knows nothing of."""
    settings, problem = campaign.directory.campaign, ogas_hpc.load(campaign.path).problem
    units = np.random.default_rng(2718).random((FRESH, problem.space.dimensions))
    points = [problem.space.point(unit) for unit in units]
    if problem.mesh:
        simulate = import_reference(settings.problem.solver)
        return [(point, list(simulate(point))) for point in points]
    solve = load_solver(settings, held_out=True)
    return [(point, [frame for (frame,) in solve([point])]) for point in points]


def measure(name: str, surrogate, runs: list[tuple[dict, list]]) -> list[Row]:
    scale = surrogate.ensemble.normalisation.scale.numpy()
    excess, widths, flagged = defaultdict(list), defaultdict(list), defaultdict(list)
    with warnings.catch_warnings(action="ignore", category=BandWarning):
        for kind, predict, truth in cases(surrogate, runs):
            for width in WIDTHS if kind in ("field", "rollout") else WIDTHS[:1]:
                for level in LEVELS:
                    band, key = predict(level=level, width=width), (kind, width, level)
                    half = (band.upper.astype(float) - band.lower) / 2
                    ratios = (np.abs(truth - band.mean) / half).reshape(len(truth), -1)
                    if kind == "pointwise":
                        excess[key] += list((ratios <= 1).mean(1))
                    else:
                        excess[key] += list(ratios.max(1))
                    if kind in ("field", "rollout"):
                        widths[key] += list((2 * half / scale).reshape(len(truth), -1).mean(1))
            flagged[kind] += list(~band.guaranteed)
    count, rows = surrogate.calibration.simulations, []
    print(name, count, "flagged:", {k: int(sum(v)) for k, v in flagged.items()}, file=sys.stderr)
    for (kind, width, level), values in excess.items():
        held = np.mean(values if kind == "pointwise" else np.less_equal(values, 1))
        label = f"coverage {name}, {count} runs, {kind}, {width}"
        rows.append(coverage_row(label, float(held), level, count))
    for kind, level in dict.fromkeys((kind, level) for kind, _, level in widths):
        if count == SIZES[0]:
            # Each is stretched until it holds exactly that share of the fresh runs.
            scaled, constant = (
                float(np.mean(widths[key]) * np.quantile(excess[key], level))
                for key in ((kind, width, level) for width in WIDTHS)
            )
            label = f"width {name}, {kind}, scaled against constant, at {level:.0%}"
            rows.append(Row(label, scaled, constant, constant / scaled, 1, "standardised"))
    return rows


def cases(surrogate, runs):
    """Yield a kind of band, a function that predicts a batch with it, and that batch's truth."""

    def asking(method, *given, **named):
        return lambda **wish: method(*given, **named, **wish)

    if surrogate.problem.mesh:
        for point, (frame,) in runs:
            keys = ("positions", "weights", "features", "regions")
            mesh, truth = (
                {key: getattr(frame, key) for key in keys},
                np.asarray(frame.values, np.float32)[None],
            )
            for kind in ("field", "pointwise"):
                yield kind, asking(surrogate.predict, [point], band=kind, **mesh), truth
            drag = surrogate.predict([point], **mesh).integrate(truth)["drag"]
            yield "drag", asking(surrogate.predict, [point], band="drag", **mesh), drag
        return
    points = [point for point, _ in runs]
    frames = np.array([[frame.values for frame in frames] for _, frames in runs])
    at = (
        np.arange(len(runs)),
        np.random.default_rng(1).integers(frames.shape[1] - 1, size=len(runs)),
    )
    for kind in ("field", "pointwise"):
        yield kind, asking(surrogate.predict, points, frames[at], band=kind), frames[:, 1:][at]
    rollout = asking(surrogate.rollout, points, frames[:, 0], ROLLOUT)
    yield "rollout", rollout, frames[:, 1 : ROLLOUT + 1]


def coverage_row(label: str, held: float, level: float, count: int) -> Row:
    """The ratio is the sampling error over the distance from what is expected.

    The coverage of one calibration is beta-distributed, and the fresh runs sample it in turn.
    """
    rank = math.ceil((count + 1) * level - 1e-9)
    low, high = np.divide(betabinom(FRESH, rank, count + 1 - rank).interval(CONFIDENCE), FRESH)
    allowed = high - level if held > level else level - low
    ratio = float(allowed / max(abs(held - level), 1 / FRESH))
    return Row(f"{label} ({low:.3f} to {high:.3f})", held, level, ratio, 1, "share held")

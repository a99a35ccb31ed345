"""The 2D solvers against compiled exponax at the paper's settings, per saved frame.

Each figure is the mean over warmed-up states at the bottom, middle and top of the coefficient's
range. Both errors are those of one frame against exponax's converged solution in float64, so ours
also counts whatever we lose by working on fewer modes.
"""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice, pairwise
from typing import Any

from benchmarks.rows import Row

GRIDS = (64, 150, 256)
FRAMES = {"ks2d": 32, "gray_scott": 12, "kolmogorov": 4}
SUBSTEPS = {"ks2d": 5, "gray_scott": 30, "kolmogorov": 100}
NEGLIGIBLE = 2e-5
"""Errors below this count as equal."""


def run() -> list[Row]:
    # Fresh processes, because libraries choose their threads and devices when they are imported.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return [*pool.submit(_on_one_core).result(), *pool.submit(_on_a_gpu).result()]


def _on_one_core() -> list[Row]:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["JAX_PLATFORMS"] = "cpu"
    return [row for name in FRAMES for grid in GRIDS for row in compare(name, grid)]


def _on_a_gpu() -> list[Row]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    if jax.default_backend() != "gpu":
        return []
    return [row for name in FRAMES for row in compare(name, 256, "cuda", batch=32)]


def compare(name: str, grid: int, device: str = "cpu", batch: int = 1) -> list[Row]:
    import numpy as np

    from ogas_hpc import pdes
    from ogas_hpc.domain import Space

    solver = pdes.make(name, grid, device)
    space = Space(solver.problem.parameters(grid))
    units = np.random.default_rng(0).random((3, batch, space.dimensions))
    units[:, :, 0] = [[0], [0.5], [1]]
    cases = [_case(name, solver, [space.point(unit) for unit in rows]) for rows in units]
    ours, theirs, our_error, their_error = np.mean(cases, axis=0).tolist()
    label = f"solvers {name} {grid}x{grid}" + f" {device} batch {batch}" * (device != "cpu")
    accuracy = max(their_error, NEGLIGIBLE) / max(our_error, NEGLIGIBLE)
    return [
        Row(label, 1e3 * ours, 1e3 * theirs, theirs / ours, 3, "ms per frame"),
        Row(f"{label} error", our_error, their_error, accuracy, 1, "relative L2"),
    ]


def _case(name: str, solver: Any, points: list[dict[str, Any]]) -> list[float]:
    """Our seconds per frame, exponax's, our error and exponax's."""
    import exponax
    import jax
    import numpy as np

    coefficient, count = points[0][solver.problem.coefficient.name], FRAMES[name]
    states = next(solver.simulate(points, 1))
    peer = _exponax(name, solver.points, coefficient)
    if len(points) > 1:
        rollout, start = jax.jit(jax.vmap(exponax.rollout(peer, count))), states
    else:
        rollout, start = jax.jit(exponax.rollout(peer, count)), states[0]
    seconds = _fastest(
        lambda: list(islice(solver.frames(states, coefficient), count)),
        lambda: np.asarray(rollout(start)),
        clock=time.process_time if solver.device == "cpu" else time.perf_counter,
    )
    ours = [states[0], *islice(solver.frames(states[0], coefficient), count)]
    pairs = list(pairwise(ours))[:: math.ceil(count / (2 if name == "kolmogorov" else 4))]
    step = jax.jit(lambda state: peer(state))
    theirs = [np.asarray(step(before)) for before, _ in pairs]
    with jax.enable_x64():
        fine = _exponax(name, solver.points, coefficient, converged=True)
        converged = jax.jit(lambda state: fine(state))
        truths = [np.asarray(converged(before.astype(float))) for before, _ in pairs]
    errors = [
        np.mean([np.linalg.norm(one - truth) / np.linalg.norm(truth) for one, truth in judged])
        for judged in (
            zip([after for _, after in pairs], truths, strict=True),
            zip(theirs, truths, strict=True),
        )
    ]
    return [*(each / count / len(points) for each in seconds), *errors]


def _exponax(name: str, grid: int, coefficient: float, converged: bool = False) -> Any:
    import exponax
    from exponax import stepper

    from ogas_hpc.pdes.suite import SUITE

    substeps, order = SUBSTEPS[name], 2
    if converged:
        substeps, order = {"ks2d": 12, "gray_scott": 30, "kolmogorov": 40}[name], 4
    dt = SUITE[name].pde.frame_step / substeps
    if name == "ks2d":
        one = stepper.KuramotoSivashinsky(2, coefficient, grid, dt, order=order)
    elif name == "gray_scott":
        rates = {"feed_rate": 0.02, "kill_rate": 0.046}
        one = stepper.reaction.GrayScott(2, coefficient, grid, dt, order=order, **rates)
    else:
        one = stepper.KolmogorovFlowVorticity(
            2, 2 * math.pi, grid, dt, diffusivity=coefficient, drag=-0.2, order=order
        )
    return exponax.RepeatedStepper(one, substeps)


def _fastest(*sides: Callable[[], object], clock: Callable[[], float]) -> list[float]:
    """Each side's best time, taking turns. The first round compiles."""
    best, spent, rounds = [math.inf] * len(sides), 0.0, 0
    while rounds < 3 or (spent < 0.7 and rounds < 12):
        for index, side in enumerate(sides):
            began = clock()
            side()
            took = clock() - began
            best[index], spent = min(best[index], took), spent + took * (rounds > 0)
        rounds += 1
    return best

"""`Surrogate.predict` on a batch, against the bare network's forward pass on the same tensors.

The baseline gets tensors that are ready, and takes them whole or in pieces of two sizes, whichever
is fastest.
"""

import time
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.rows import Row
from ogas_hpc.config.training import SurrogateSettings
from ogas_hpc.domain import MeshKind, Problem, Real, Space
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.architecture import Architecture

SPACE = Space({"viscosity": Real(0.003, 0.008), "speed": Real(1, 2)})
CASES = [
    ("unet", (1, 128), 1024),
    ("unet", (2, 64, 64), 64),
    ("unet", (3, 200, 200), 8),
    ("fno", (2, 64, 64), 64),
    ("scot", (2, 64, 64), 32),
    ("transolver", (3, 5000), 16),
    ("transolver", (3, 200_000), 1),
]


def run() -> list[Row]:
    torch.set_num_threads(1)
    return [compare(*case) for case in CASES]


def compare(model: str, shape: tuple[int, ...], batch: int) -> Row:
    mesh, random = MeshKind(3) if model == "transolver" else None, np.random.default_rng(0)
    problem = Problem(
        name="benchmark",
        space=SPACE,
        conditioning=tuple(SPACE.parameters),
        shape=shape[:1] if mesh else shape,
        mesh=mesh,
    )
    architecture = Architecture.of(SurrogateSettings(model=model))
    surrogate = Surrogate(problem, architecture, torch.device("cpu"))
    points = [SPACE.point(unit) for unit in random.random((batch, 2))]
    states = random.standard_normal((batch, *shape), np.float32)
    given = {"positions": random.random((shape[-1], 3))} if mesh else {}
    inputs = [torch.from_numpy(states), torch.rand(batch, 2)]
    if mesh:
        inputs = [torch.rand(batch, 3 + shape[0], shape[1]), inputs[1], torch.ones(batch, shape[1])]

    @torch.no_grad()
    def bare(size: int) -> None:
        for piece in zip(*(each.split(size) for each in inputs), strict=True):
            surrogate.ensemble.members[0](*piece)

    piece = surrogate.rows_at_once(shape[1:])
    sizes = {min(size, batch) for size in (batch, piece, max(1, piece // 2))}
    works = [lambda: surrogate.predict(points, states, **given)]
    works += [lambda size=size: bare(size) for size in sizes]
    rounds: list[list[float]] = []
    while len(rounds) < 5 or np.sum(rounds) < 3000:
        rounds.append([milliseconds(work) for work in works])
    ours, *others = np.min(rounds, axis=0)
    name = f"predict {model} {batch} x {'x'.join(map(str, shape))}"
    return Row(name, float(ours), float(min(others)), float(min(others) / ours), 0.9, "ms")


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return 1e3 * (time.process_time() - start)

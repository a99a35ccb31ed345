"""Real ranks that split meshes. `main` below forks them, so that torch is imported once."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from msgspec import structs

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Batch, Drawn, Geometry
from ogas_hpc.surrogates.cloud import Cloud
from ogas_hpc.training.groups import GroupReader
from ogas_hpc.training.learner import Learner
from tests.training import meshes
from tests.training.cases import problem_of

CASES = {
    "steady": ("steady", {"surrogate": {"width": 8, "reads_mesh": True}}),
    "anchors": ("steady", {"surrogate": {"width": 8, "reads_mesh": False}}),
    "transient": (
        "transient",
        {
            "surrogate": {"width": 8, "members": 2},
            "training": {"batch": 4, "loss": "mse", "accumulate": 2, "recompute": True},
        },
    ),
}
WORLDS = {2: [2], 4: [2, 4]}
"""Ranks in all, and the sizes of group that they try. Two groups of two combine with DDP."""
pytestmark = pytest.mark.slow


class Reader:
    """Some rows of a fixed batch, whose points count unevenly. At first it has nothing."""

    def __init__(self, frames, rows=slice(None)):
        whole = meshes.batch(0, frames)
        nodes = np.random.default_rng(0).random((4, meshes.POINTS), np.float32) ** 4
        mesh = Geometry(*(part[rows] for part in structs.astuple(whole.drawn.geometry)))
        drawn = Drawn(mesh, nodes[rows], mesh.positions.mean(-1))
        self.batch = Batch(*(part[rows] for part in structs.astuple(whole)[:4]), drawn)
        self._batches = iter([None, self.batch])

    def draw(self, count, out, peek=False):
        return next(self._batches)


def step(kind, tables, size, gpus):
    campaign = Campaign.model_validate(
        {
            "problem": {"solver": "solver.py:simulate", "kind": kind},
            "space": {"rate": [0.1, 0.5]},
            "training": {"batch": 4},
            "cluster": {"trainer": {"ranks_per_node": size, "ranks_per_mesh": size}},
        }
        | tables
    )
    problem = problem_of((2,), mesh=meshes.KIND, kind=kind, periodic=False)
    device = torch.device("cuda" if gpus else "cpu")
    learner = Learner(campaign, problem, device)
    group, ensemble = learner.group, learner.surrogate.ensemble
    learner.normalise([] if group.index or group.place else [Reader(campaign.window).batch])
    torch.manual_seed(1)
    for weight in ensemble.parameters():  # Behind a last layer of zeros, all gradients are zero.
        weight.data += 0.1 * torch.randn_like(weight)

    reader = Reader(campaign.window, slice(group.index, None, group.count))
    if size > 1:
        reader = GroupReader(None if group.place else reader, group, meshes.KIND)
    assert reader.draw(learner.batch_size, learner.staging()) is None
    batch = reader.draw(learner.batch_size, learner.staging())

    def tensor(array):
        return torch.tensor(array, dtype=torch.float32, device=device)

    states = ensemble.normalisation(tensor(batch.windows[:, 0]))
    conditions = tensor(learner.surrogate.conditions(batch.units))
    cloud = Cloud(*map(tensor, Cloud.arrays(batch.drawn)))
    outputs = ensemble.train()(states.expand(len(ensemble.members), -1, -1, -1), conditions, cloud)
    learner.train(batch)
    scores, _ = learner.collect()
    return {
        "outputs": outputs.detach().cpu().numpy(),
        "gradients": torch.cat([w.grad.flatten() for w in ensemble.parameters()]).cpu().numpy(),
        "scores": np.c_[scores.simulations, scores.units, scores.values] if scores else [],
    }


def study(folder, gpus, world, rank):
    torch.set_num_threads(1)
    if world > 1:
        dist.init_process_group("gloo", f"file://{folder}/{world}", rank=rank, world_size=world)
    for size in WORLDS.get(world, [1]):
        for name, case in CASES.items():
            np.savez(f"{folder}/{name}-{world}-{size}-{rank}", **step(*case, size, gpus))
    if world > 1:
        dist.barrier()
        dist.destroy_process_group()


def main(folder, gpus):
    import torch._dynamo  # noqa: F401  # Or each rank's DDP would.

    fork = multiprocessing.get_context("fork")
    ranks = [
        fork.Process(target=study, args=(folder, int(gpus), world, rank), daemon=True)
        for world in (1, *WORLDS)
        for rank in range(world)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(500)
        assert rank.exitcode == 0


@pytest.fixture(scope="module", params=[0, pytest.param(1, marks=pytest.mark.gpu)])
def folder(request, tmp_path_factory):
    if request.param and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    folder = tmp_path_factory.mktemp("groups")
    subprocess.run(
        [sys.executable, "-m", "tests.points.test_groups", folder, str(request.param)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        check=True,
    )
    return folder


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("world", "size"), [(2, 2), (4, 2), (4, 4)])
def test_ranks_that_split_meshes_find_the_outputs_and_gradients_of_one(folder, case, world, size):
    alone = np.load(folder / f"{case}-1-1-0.npz")
    assert np.count_nonzero(alone["gradients"]) > 0.9 * alone["gradients"].size
    for rank in range(world):
        group, place = divmod(rank, size)
        rows = slice(group, None, world // size)
        found = np.load(folder / f"{case}-{world}-{size}-{rank}.npz")
        expected = {
            "outputs": alone["outputs"][:, rows, :, place::size],
            "gradients": alone["gradients"],
            "scores": np.zeros(0) if place else alone["scores"][rows],
        }
        for name, values in expected.items():
            tolerance = 1e-5 * abs(values).max(initial=0)
            np.testing.assert_allclose(found[name], values, atol=tolerance, err_msg=name)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The files in `version_1` stand for what users have stored. They are never written again."""

from pathlib import Path

import numpy as np

from ogas_hpc.store.checkpoints import Checkpoints
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.store.shards import Shard
from tests.store.states import assert_same

STORED = Path(__file__).parent / "version_1"
STATE = {
    "weights": np.array([[1 + 2j], [0]], np.complex64),
    "others": [np.array(7, np.uint8), np.empty((0, 2)), np.uint8(3), b"\x00\xff"],
    "plain": {0: (None, True, 2**128 - 1, 0.1, float("-inf"), "ν")},
}
FRAMES = np.arange(12, dtype=np.float32).reshape(3, 1, 4)


def test_a_version_1_checkpoint_opens():
    checkpoint, damaged = Checkpoints(STORED).newest_whole()
    assert (checkpoint.step, damaged) == (500, [])
    assert_same(checkpoint.read("part"), STATE)


def test_a_version_1_shard_opens():
    shard = Shard(STORED / "shard.zarr.zip")
    assert_same(shard.entries, [STATE, {}])
    assert_same([shard.read(0), shard.read(1)], [FRAMES, FRAMES[1:, 0]])


def test_a_version_1_held_out_set_opens():
    held_out = HeldOut(STORED / "held_out")
    assert (held_out.folder / "problem.zarr").exists()
    held_out.claim({"solver": "kdv1d", "seed": 0})
    assert held_out.ended() == ({0}, {1})
    [trajectory] = held_out.trajectories()
    assert_same([trajectory.unit, trajectory.frames], [np.array([0.25]), FRAMES])

"""Meshes on the wire, in the buffer and in its checkpoints."""

import contextlib
import random

import numpy as np
import pytest

from ogas_hpc.buffer import check_buffer
from ogas_hpc.domain import Assignment, Attempt, CampaignError, Problem, Space
from ogas_hpc.transport import FrameSender, FrameServer, TransportError
from tests.buffer.helpers import campaign
from tests.mesh_data.runs import KIND, Node, frames
from tests.transport import rig


@contextlib.contextmanager
def sender_to(node, transport):
    server = FrameServer(node.buffer, "127.0.0.1", rig.CREDENTIALS, rig.cluster())
    sender = FrameSender(rig.address(server.port), rig.CREDENTIALS, transport, rig.cluster())
    with contextlib.closing(server), contextlib.closing(sender):
        yield sender


@pytest.mark.parametrize("transport", ["socket", pytest.param("mpi", marks=pytest.mark.slow)])
def test_meshes_of_any_size_arrive_with_their_frames(transport):
    chance, windows = random.Random(0), set()
    with Node(2**28) as node, sender_to(node, transport) as sender:
        for simulation, points in enumerate([1, 3, 31, 700, 5000, 150_000]):
            moves = [chance.random() < 0.3 for _ in range(chance.randint(2, 5))]
            run = frames(simulation, points, moves)
            node.start(simulation, run, sender=sender).finish()
            windows |= {(simulation, time) for time in range(len(run) - 1)}
            node.start(simulation, run, "validation", sender).finish()
            _, whole = node.held_out.pop()
            assert np.array_equal(whole.frames, run)
            assert len(whole.meshes) == (len(run) if any(moves[1:]) else 1)
            for frame, mesh in zip(run, whole.meshes, strict=False):
                assert np.array_equal(mesh.positions, frame.geometry.positions)
                assert np.array_equal(mesh.regions, frame.geometry.regions)
        assert node.held() == windows


def test_frames_that_come_before_their_mesh_are_refused():
    with Node() as node, sender_to(node, "socket") as sender:
        stream = sender.open(rig.assignment(0), (4, 10), 100)
        stream.send(np.zeros((4, 10)))
        with pytest.raises(TransportError):
            stream.finish()
        assert not node.buffer.fill().windows


def test_a_mesh_that_stands_still_is_stored_once():
    sizes = []
    for moves in ([False] * 10, [True] * 10):
        with Node(2**30) as node:
            node.start(0, frames(0, 10_240, moves)).finish()
            sizes.append(node.buffer.fill().bytes // 4 / 10_240)
    assert sizes == pytest.approx([10 * 4 + 5, 10 * 4 + 10 * 5], rel=0.02)


@pytest.mark.parametrize(
    "seed", [0, 4, 8, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 5))]
)
def test_no_window_is_lost_or_parted_from_its_mesh_in_a_full_buffer(seed, tmp_path):
    chance, window = random.Random(seed), 1 + seed % 3
    settings = {"window": window, "keep": 200, "policy": ("reservoir", "fifo", "firo")[seed // 3]}
    with Node(2**16, **settings) as node, Node(2**17, **settings) as resumed:
        windows = set()
        for simulation in range(24):
            length = 1 if window == 1 else chance.randint(2, 9)
            moves = [chance.random() < 0.3 for _ in range(length)]
            outlet = node.start(simulation, frames(simulation, chance.randint(1, 400), moves))
            if chance.random() < 0.2 and simulation < 23:
                outlet.abort()
                continue
            outlet.finish()
            windows |= {(simulation, time) for time in range(max(1, length - window + 1))}
            if simulation % 8 == 7:
                table = node.buffer.save(tmp_path, f"{simulation}.zarr.zip", 600)
        assert resumed.buffer.restore(tmp_path, [table], lambda _: True, 0) == []
        assert node.held() == resumed.held() >= windows - node.seen
        for simulation in range(24):
            node.buffer.drop(rig.assignment(simulation).attempt)
        assert node.buffer.fill().bytes == 0


def test_a_run_too_large_for_the_buffer_is_thinned_unless_it_is_held_out():
    with Node(2**20, window=1) as node:
        run = frames(0, 100_000, [False])
        node.start(0, run).finish()
        node.start(0, run, "validation").finish()
        assert 2**20 / 128 < node.buffer.fill().bytes < 2**20 / 32
        assert node.draw(1).drawn.centres[0, 0] == 99_999 / 2
        assert node.held_out[0][1].frames.shape == (1, 4, 100_000)


def test_large_held_out_blocks_come_in_one_at_a_time():
    first, second = (Attempt("validation", simulation, 1) for simulation in range(2))
    with Node() as node:
        buffer = node.buffer
        assert all(
            buffer.begin(Assignment(each, np.zeros(2)), (4, 2**26)) for each in (first, second)
        )
        offset = buffer.reserve(first, 2**30, lambda: False)
        assert buffer.reserve(second, 2**30, lambda: False) is None
        assert not buffer.fill().blocked
        buffer.release(offset)
        assert buffer.reserve(second, 2**30, lambda: False) is not None


def test_a_buffer_too_small_for_one_sample_of_each_worker_is_refused():
    problem = Problem(name="", space=Space({}), conditioning=(), shape=(4,), mesh=KIND)
    with pytest.raises(CampaignError, match="too little"):
        check_buffer(campaign(2**20, 2, {"mesh": {"points": 100_000}}), problem)

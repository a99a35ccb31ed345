import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ogas_hpc.buffer import BatchReader, RankServer, ranks
from tests.buffer.helpers import FRAME, SHAPE, Node, attempt, identify

SERVICE = """
import socket, sys, time
from ogas_hpc.buffer import RankServer
from tests.buffer.helpers import Node, attempt
assert not {"torch", "zarr"} & set(sys.modules)
node = Node()
node.simulate(attempt(7), [4, 4])
RankServer(node.buffer, [socket.socket(fileno=int(sys.argv[1]))])
time.sleep(600)
"""


@pytest.mark.parametrize("shape", [(1, 3), (1, 128), (3, 5, 7), (2, 100, 100), (1, 9, 9, 16)])
def test_frames_of_any_size_are_gathered_right(shape):
    node = Node(2**22, shape=shape)
    node.simulate(attempt(0), [1, 3, 2])
    node.simulate(attempt(1), [5])
    assert len(node.held()) == 7


def test_a_batch_is_gathered_into_the_start_of_the_given_array():
    node, out = Node(), np.zeros((4, 3, *SHAPE), np.float32)
    node.simulate(attempt(1), [3])
    batch = node.reader.draw(3, out)
    assert np.shares_memory(batch.windows, out)
    assert out.any(axis=(1, 2, 3)).tolist() == [True, True, True, False]
    for wrong in (out[:2], out[..., ::2], out.astype(float)):
        with pytest.raises(ValueError, match="contiguous float32"):
            node.reader.draw(3, wrong)


def test_a_rank_that_dies_while_gathering_holds_no_memory(monkeypatch):
    node = Node(3 * FRAME)
    node.simulate(attempt(0), [3])
    ours, theirs = socket.socketpair()
    RankServer(node.buffer, [theirs])
    monkeypatch.setattr(ranks, "_gather", lambda *_: ours.close())
    with pytest.raises(OSError, match="Bad file"):
        BatchReader(ours).draw(1, np.empty((1, 3, *SHAPE), np.float32))
    monkeypatch.undo()
    node.simulate(attempt(1), [3])
    assert node.draw(1) == [(attempt(1), 0)]


def test_a_killed_service_is_noticed_and_leaves_no_shared_memory():
    def mapped():
        """The inodes of this process's arenas, which only a deleted file can back."""
        lines = Path("/proc/self/maps").read_text().splitlines()
        return {line.split()[4] for line in lines if line.endswith("memfd:ogas-buffer (deleted)")}

    before, (ours, theirs) = mapped(), socket.socketpair()
    command = [sys.executable, "-c", SERVICE, str(theirs.fileno())]
    root = Path(__file__).parents[2]
    with ours, subprocess.Popen(command, pass_fds=[theirs.fileno()], cwd=root) as service:
        try:
            theirs.close()
            reader, out = BatchReader(ours), np.empty((4, 3, *SHAPE), np.float32)
            batch = reader.draw(4, out)
            assert len(identify(out, batch.lengths, batch.simulations, batch.units)) == 4
        finally:
            service.kill()
        service.wait()
        with pytest.raises(ConnectionError):
            reader.draw(4, out)
    [inode] = mapped() - before
    del reader
    assert inode not in mapped()
    for descriptor in Path("/proc/self/fd").iterdir():
        if descriptor.exists() and "ogas-buffer" in str(descriptor.readlink()):
            assert descriptor.stat().st_ino != int(inode)

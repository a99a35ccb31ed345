"""Runs on meshes whose values say where they came from, and a real way for them to travel."""

import contextlib
import socket

import meshio
import numpy as np

from ogas_hpc import Frame
from ogas_hpc.buffer import BatchReader, Buffer, RankServer
from ogas_hpc.client.outlet import Outlet
from ogas_hpc.domain import TRAINING, Assignment, Attempt, MeshKind
from ogas_hpc.solvers.frames import tidied
from tests.buffer.helpers import campaign, unit

KIND = MeshKind(2, ("depth",), ("wall",))


def frames(simulation, points, moves):
    """A frame for each of `moves`, which say whether the mesh moves there.

    x is the point's index, and y the time of the last move. The values are the simulation, the
    time, the index and y again. Weights fall by a thousand, and the wall is the last twentieth.
    """
    index, moved = np.arange(points), 0

    def frame(time, move):
        nonlocal moved
        moved = time if move else moved
        return Frame(
            np.stack(np.broadcast_arrays(simulation, time, index, moved)),
            positions=np.stack(np.broadcast_arrays(index, moved), axis=1),
            weights=weights(points),
            features={"depth": -index},
            regions={"wall": index >= 0.95 * points},
        )

    return list(tidied((frame(time, move) for time, move in enumerate(moves)), {}))


def weights(points):
    return 1e-3 ** (np.arange(points) / points)


def triangles(path, scale=1.0):
    points = np.array([[0, 0, 0], [3, 0, 0], [0, 1, 0], [3, 3, 0]]) * scale
    at_points = {"U": points + 1, "wall": np.array([0, 7, 0, 0])}
    cells = [("triangle", [[0, 1, 2], [1, 3, 2]])]
    meshio.Mesh(points, cells, at_points, {"p": [[scale, 2.0]]}).write(path)


def check(batch):
    """Each point's values and geometry belong together, all through its window."""
    simulation, time, index, moved = np.moveaxis(batch.windows, 2, 0)
    geometry = batch.drawn.geometry
    steps = np.minimum(np.arange(time.shape[1]), batch.lengths[:, None] - 1)
    assert (simulation == batch.simulations[:, None, None]).all()
    assert (time == time[:, :1, :1] + steps[..., None]).all()
    assert (index == geometry.positions[:, :1]).all()
    assert (moved[:, 0] == geometry.positions[:, 1]).all()
    assert (index == -geometry.features).all()
    assert (batch.drawn.centres[:, 1] == moved[:, 0, 0]).all()
    return set(zip(batch.simulations.tolist(), time[:, 0, 0].astype(int).tolist(), strict=True))


class _Straight:
    """In a sender's place: it fills the buffer itself, and draws from it when it is full."""

    def __init__(self, node):
        self._node = node

    def open(self, assignment, shape, mesh=0):
        self._attempt = assignment.attempt
        assert self._node.buffer.begin(assignment, shape, mesh)
        return self

    def send(self, array, count=1):
        buffer, data = self._node.buffer, array.tobytes()
        while (offset := buffer.reserve(self._attempt, len(data), lambda: False)) is None:
            assert self._node.draw(1)
        buffer.memory[offset : offset + len(data)] = data
        buffer.publish(self._attempt, offset, count)

    def send_mesh(self, parcel):
        self.send(parcel, 0)

    def finish(self):
        assert self._node.buffer.finish(self._attempt)

    def abort(self):
        self._node.buffer.drop(self._attempt)


class Node(contextlib.ExitStack):
    """A buffer with a rank attached."""

    def __init__(self, size=2**24, window=2, seed=0, policy="reservoir", **mesh):
        super().__init__()
        tables = {"mesh": {"points": 32, **mesh}, "seed": seed}
        self.campaign = campaign(size, window, tables, policy=policy)
        self.held_out, self.seen = [], set()
        self.buffer = Buffer(self.campaign, 1, 0, lambda *each: self.held_out.append(each))
        ours, theirs = socket.socketpair()
        RankServer(self.buffer, [theirs])
        self._reader = BatchReader(self.enter_context(ours), (KIND, self.campaign.mesh), [seed])

    def start(self, simulation, run, purpose=TRAINING, sender=None):
        assignment = Assignment(Attempt(purpose, simulation, 1), unit(simulation))
        outlet = Outlet(sender or _Straight(self), assignment, self.campaign)
        for frame in run:
            outlet.send(frame, frame.values)
        return outlet

    def draw(self, count, peek=False):
        out = np.empty((count, self.campaign.window, 4, self.campaign.mesh.points), np.float32)
        if batch := self._reader.draw(count, out, peek):
            self._reader.draw(0, out)  # The service has ended the lease by the time it answers.
            windows = check(batch)
            self.seen |= set() if peek else windows
        return batch

    def held(self):
        return check(self.draw(12 * self.buffer.fill().windows, peek=True))

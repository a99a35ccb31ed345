"""The worker's end of the clients' socket: it answers about the point, and yields whole frames."""

import io
import json
import math
import os
import secrets
import selectors
import socket
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogas_hpc.config.base import suggest
from ogas_hpc.domain import Point
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers import wire
from ogas_hpc.solvers.case import as_text
from ogas_hpc.solvers.commands import Commands
from ogas_hpc.solvers.errors import SimulationError, malformed
from ogas_hpc.solvers.mesh_parts import MeshJoiner
from ogas_hpc.solvers.parts import Assembly, Part

_CREDENTIALS = struct.Struct("3i")
_LONGEST_TEXT, _MOST_CELLS = 2**16, 2**32
_DYING = 5
"""Seconds for a launcher to report the death of a rank."""


@dataclass
class _Client:
    connection: socket.socket
    rank: int = -1
    frames: int = 0


class Receiver:
    def __init__(self, point: Point, steady: bool = False) -> None:
        self._point, name = point, f"ogas-{secrets.token_hex(16)}"
        self.environment = {wire.ADDRESS: name}
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{name}")
        self._listener.listen(socket.SOMAXCONN)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._clients: dict[int, _Client] = {}
        self._ranks = 0
        self._open: dict[int, Assembly] = defaultdict(Assembly)
        self._joiner = MeshJoiner(steady)

    def frames(self, commands: Commands) -> Iterator[Frame]:
        """Ranks are heard in any order: one may be waiting, in MPI, for another to be heard."""
        running = True
        while True:
            connected = len(self._selector.get_map()) > 1
            ready = self._selector.select((0.2 if connected else 0.005) * running)
            if not ready:
                if not running:
                    return self._check_end()
                running = commands.running()
            for key, _ in ready:
                if key.data is None:
                    self._accept()
                    continue
                try:
                    frame = self._hear(key.data)
                except (EOFError, ConnectionError):
                    commands.running(_DYING)
                    detail = f"rank {max(key.data.rank, 0)} ended without ogas_close"
                    raise SimulationError("crashed", detail) from None
                if frame:
                    yield frame

    def close(self) -> None:
        for key in self._selector.get_map().values():
            (key.data.connection if key.data else self._listener).close()
        self._selector.close()

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        if _CREDENTIALS.unpack(peer)[1] == os.geteuid():
            self._selector.register(connection, selectors.EVENT_READ, _Client(connection))
        else:
            connection.close()

    def _hear(self, client: _Client) -> Frame | None:
        connection = client.connection
        header = wire.fill(connection, bytearray(wire.HEADER.size))
        kind, length, *numbers, time = wire.HEADER.unpack(header)
        if not 0 <= length <= _LONGEST_TEXT:
            raise _foreign()
        text = wire.fill(connection, bytearray(length)).decode(errors="replace").rstrip("\0")
        match kind:
            case wire.PART:
                part = _part(connection, text, *numbers)
                self._open[client.frames].parts[client.rank].append(part)
            case wire.MESH:
                self._open[client.frames].shares[client.rank] = _share(connection, text, numbers[3])
            case wire.FRAME:
                number, client.frames = client.frames, client.frames + 1
                self._open[number].times[client.rank] = time
                if len(self._open[number].times) == self._ranks:
                    return self._open.pop(number).frame(number, self._joiner)
            case wire.OPEN:
                self._join(client, *numbers[3:6])
            case wire.NUMBERS | wire.TEXT | wire.POINT:
                answer = self._answer(kind, text, numbers[3])
                connection.sendall(wire.LENGTH.pack(len(answer)) + answer)
            case wire.CLOSE:
                self._selector.unregister(connection)
                connection.close()
            case wire.FAILED:
                raise SimulationError("shape" if numbers[3] else "crashed", text)
            case _:
                raise _foreign()
        return None

    def _join(self, client: _Client, rank: int, ranks: int, version: int) -> None:
        if version != wire.VERSION:
            raise _foreign()
        if rank in self._clients or not 0 <= rank < ranks or self._ranks not in (0, ranks):
            who = "two processes each say they are" if rank in self._clients else "a process is"
            raise SimulationError(
                "crashed",
                f"{who} rank {rank} of {ranks}; start the solver with the mpiexec, or srun's "
                "--mpi setting, of the MPI that it was built with, and open with its true rank",
            )
        client.rank, self._ranks, self._clients[rank] = rank, ranks, client

    def _answer(self, kind: int, name: str, room: int) -> bytes:
        if kind == wire.POINT:
            return json.dumps(self._point).encode()
        if name not in self._point:
            detail = f'the solver asks for "{name}", which is not in [space]'
            raise SimulationError("crashed", f"{detail}; {suggest(name, self._point)}")
        value = self._point[name]
        if kind == wire.TEXT and len(text := as_text(value).encode()) <= room:
            return text
        if kind == wire.NUMBERS and not isinstance(value, str) and np.size(value) == room:
            return np.asarray(value, float).tobytes()
        asked = f"{room} characters" if kind == wire.TEXT else f"{room} numbers"
        detail = f'the solver reads "{name}" into {asked}, and it is {value!r:.200}'
        raise SimulationError("crashed", detail)

    def _check_end(self) -> None:
        if not self._ranks:
            fix = "link it with the client and call ogas_open, or name its files in program.output"
            raise malformed("the program sent no frames", fix)
        if missing := sorted(set(range(self._ranks)) - self._clients.keys()):
            cause = f"rank {missing[0]} of {self._ranks} never called ogas_open"
            raise malformed(cause, "call it on every rank, and run them all on the worker's node")
        if self._open:
            behind = min(self._clients.values(), key=lambda client: client.frames)
            cause = f"rank {behind.rank} never ended frame {behind.frames}"
            raise malformed(cause, "end every frame on every rank")


def _part(
    connection: socket.socket, text: str, axes: int, fortran: int, ghosts: int, *sizes: int
) -> Part:
    name, _, unit = text.partition("\t")
    shape, start, grid = (sizes[at : at + axes] for at in (0, 3, 6))
    padded = [size + 2 * ghosts for size in shape]
    sane = 1 <= axes <= 3 and min(*shape, ghosts) >= 0 and min(grid) > 0
    if not sane or max(math.prod(padded), math.prod(grid)) > _MOST_CELLS:
        fix = "a field has 1 to 3 axes; a frame of one field is `field[None]` in Python"
        raise malformed(f'"{name}" has {axes} axes, and shape {shape} in a grid of {grid}', fix)
    flat = wire.fill(connection, np.empty(math.prod(padded), np.float32))
    values = flat.reshape(padded, order="F" if fortran else "C")
    return Part(name, unit, values[tuple(slice(ghosts, ghosts + n) for n in shape)], start, grid)


def _share(connection: socket.socket, text: str, size: int) -> Frame:
    names, fields, units = json.loads(text)
    data = io.BytesIO(wire.fill(connection, bytearray(size)))
    given: dict[str, Any] = {"features": {}, "regions": {}}
    for key, name in names:
        if key in ("features", "regions"):
            given[key][name] = np.load(data)
        else:
            given[key] = np.load(data)
    return Frame(fields=fields, units=units, **given)


def _foreign() -> SimulationError:
    detail = "the solver's client is of another version; run `ogas client` and build it again"
    return SimulationError("crashed", detail)

"""Runs a Python solver in its owner's interpreter, which needs only Python 3.10 and NumPy.

It is run by its path, once for each simulation and rank.
"""

from __future__ import annotations

import faulthandler
import importlib.util
import io
import itertools
import json
import math
import os
import socket
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

_LAUNCHERS = (("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE"))


def frames_of(simulate: Callable[[Any], Any], point: Any, steady: bool) -> Iterable[Any]:
    frames: Any = simulate(point)
    if frames is None:
        raise TypeError("the solver returned None; `yield` each frame, of shape (channels, *grid)")
    array = hasattr(frames, "__array__")
    if isinstance(frames, Mapping) or hasattr(frames, "fields") or (steady and array):
        return [frames]
    if array:  # Its first axis could be channels or time.
        raise TypeError('the solver returned an array; `yield` each frame, or set kind = "steady"')
    yielded: Iterable[Any] = frames
    return yielded


def _beside(name: str) -> Any:
    """One of our files, without the package around it and what that needs."""
    path = Path(__file__).parents[1] / name
    spec = importlib.util.spec_from_file_location(f"ogas_guest_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class _MalformedError(Exception):
    """A frame that the wire cannot carry. The worker checks those that it can."""


class _Client:
    def __init__(self) -> None:
        self.wire, self._flaws = _beside("solvers/wire.py"), _beside("solvers/flaws.py")
        self._pending: list[Any] = []
        self._held, self._flushed, self._on_mesh = 0, 0.0, False
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**22)
        self._connection.connect(f"\0{os.environ[self.wire.ADDRESS]}")

    def say(
        self, kind: int, text: str = "", *, sizes: Sequence[int] = (), time: Any = None
    ) -> None:
        words, numbers = text.encode(errors="replace"), [*sizes, *[0] * 12][:12]
        header = self.wire.HEADER.pack(
            kind, len(words), *numbers, math.nan if time is None else time
        )
        self._pending.append(header + words)
        due = self._held >= self.wire.BATCH or monotonic() - self._flushed > self.wire.LINGER
        if kind not in (self.wire.PART, self.wire.MESH) and (kind != self.wire.FRAME or due):
            for piece in self._pending:
                self._connection.sendall(piece)
            self._pending, self._held, self._flushed = [], 0, monotonic()

    def answer(self) -> bytes:
        (length,) = self.wire.LENGTH.unpack(self.wire.fill(self._connection, bytearray(8)))
        return bytes(self.wire.fill(self._connection, bytearray(length)))

    def send(self, frame: Any, number: int) -> None:
        if flaw := self._flaws.flaw_in(frame.values, frame.fields):
            raise _MalformedError(f"frame {number} {flaw}")
        self._on_mesh |= frame.positions is not None
        (self._send_on_mesh if self._on_mesh else self._send_on_grid)(frame)
        self.say(self.wire.FRAME, time=frame.time)

    def _send_on_mesh(self, frame: Any) -> None:
        """The arrays go as they are, so that the worker finds the same faults as in its own."""
        arrays = [(key, "", getattr(frame, key)) for key in ("values", "positions", "weights")]
        for key in ("features", "regions"):
            arrays += [(key, str(name), array) for name, array in getattr(frame, key).items()]
        arrays, data = [each for each in arrays if each[2] is not None], io.BytesIO()
        for key, name, array in arrays:
            if flaw := self._flaws.not_real(array):
                raise _MalformedError(f"a frame's `{key}{f'[{name!r}]' * bool(name)}` {flaw}")
            np.save(data, np.asarray(array), allow_pickle=False)
        names = [[each[:2] for each in arrays], list(frame.fields), dict(frame.units)]
        self.say(self.wire.MESH, json.dumps(names), sizes=[0, 0, 0, data.tell()])
        self._pending.append(data.getbuffer())
        self._held += data.tell()

    def _send_on_grid(self, frame: Any) -> None:
        names = frame.fields or [f"{self.wire.UNNAMED}{at}" for at in range(len(frame.values))]
        if len(names) != len(frame.values):
            cause = f"a frame has {len(frame.values)} channels, and the names {names}"
            raise _MalformedError(f"{cause}; give each channel a name of its own")
        for at, name in enumerate(names):
            values = np.asarray(frame.values[at]).astype("f4", "C", "same_kind")
            start, grid = ((), values.shape) if frame.grid is None else (frame.start, frame.grid)
            sizes = [n for each in (values.shape, start, grid) for n in [*each, 0, 0, 0][:3]]
            text = f"{name}\t{frame.units.get(name, '')}"
            self.say(self.wire.PART, text, sizes=[values.ndim, 0, 0, *sizes])
            self._pending.append(values.reshape(-1).data)
            self._held += values.nbytes


def _rank() -> tuple[int, int]:
    if (mpi := sys.modules.get("mpi4py.MPI")) and mpi.Is_initialized() and not mpi.Is_finalized():
        return mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
    known = [(rank, size) for rank, size in _LAUNCHERS if size in os.environ]
    return (int(os.environ[known[0][0]]), int(os.environ[known[0][1]])) if known else (0, 1)


def _main(reference: str, kind: str) -> None:
    faulthandler.enable()
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    if os.environ.get("OGAS_WHEEL_PREFIX") == sys.prefix:  # Here mpi4py would prefer the wheel.
        version = 40 if "OMPI_COMM_WORLD_SIZE" in os.environ else 12
        os.environ.setdefault("MPI4PY_LIBMPI", f"libmpi.so.{version}")
    as_frame, client = _beside("domain/frame.py").Frame, _Client()
    stand_in = sys.modules["ogas_hpc"] = types.ModuleType("ogas_hpc")
    vars(stand_in).update(Frame=as_frame, __path__=[str(Path(__file__).parents[1])])
    try:
        client.say(client.wire.POINT)
        point = json.loads(client.answer())
        simulate = _beside("config/references.py").import_reference(reference)
        frames = iter(frames_of(simulate, point, kind == "steady"))
        first = list(itertools.islice(frames, 1))  # By now the solver has started its MPI.
        client.say(client.wire.OPEN, sizes=[0, 0, 0, *_rank(), client.wire.VERSION])
        for number, each in enumerate(itertools.chain(first, frames)):
            frame = each if hasattr(each, "fields") else as_frame(() if each is None else each)
            client.send(frame, number)
        client.say(client.wire.CLOSE)
    except (Exception, SystemExit) as error:
        malformed = isinstance(error, _MalformedError)
        text = str(error) if malformed else traceback.format_exc(limit=-3).strip()
        client.say(client.wire.FAILED, text[-2000:], sizes=[0, 0, 0, malformed])
        os._exit(1)  # MPI_Finalize would wait for ranks that wait for this one.


if __name__ == "__main__":
    _main(*sys.argv[1:])

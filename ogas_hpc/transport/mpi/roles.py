"""What MPI children do. Any error ends the child; its parent decides what follows."""

import contextlib
import hmac
import mmap
import os
import socket
import time
from collections import deque
from functools import partial

from mpi4py import MPI

from ogas_hpc.domain import decoder
from ogas_hpc.transport.frames import KNOCK, PIECE, Gate
from ogas_hpc.transport.handshake import TOKEN
from ogas_hpc.transport.mpi.loop import Callback, Loop
from ogas_hpc.transport.mpi.process import DISCARD, ORDER, RECEIPT, start_limit
from ogas_hpc.transport.pulse import vouch
from ogas_hpc.transport.switchboard import BEATS
from ogas_hpc.transport.wire import HEARTBEAT

_ACCEPT_MILLISECONDS = 10_000


def _accept(loop: Loop, port: str) -> MPI.Intercomm:
    """Call this only for a peer that has just knocked.

    It spins, and polling is no way out: a timeout may strike in mid-handshake and strand the peer.
    """
    loop.say("connecting")
    info = MPI.Info.Create({"timeout": str(_ACCEPT_MILLISECONDS)})
    peer = MPI.COMM_SELF.Accept(port, info)
    info.Free()
    loop.say("beat")
    return peer


def _connect(loop: Loop, channel: socket.socket, then: Callback) -> MPI.Intercomm:
    """Knock through `channel`, and connect to the gate that was given there."""
    gate: Gate = decoder(Gate).decode(channel.recv(2**16))
    channel.send(KNOCK)
    peer = MPI.COMM_SELF.Connect(gate.port)
    loop.expect(peer.Issend(gate.token, 0), then)
    return peer


def probe(loop: Loop, _channel: socket.socket) -> None:
    loop.ready(MPI.Open_port())


class Courier:
    """Sends the slots that its parent names, and reports each once the gateway has taken it."""

    def __init__(self, loop: Loop, channel: socket.socket, memory: int, control: int) -> None:
        self._loop, self._channel = loop, channel
        self._memory = memoryview(mmap.mmap(memory, 0))
        self._sends: deque[MPI.Request] = deque()
        self._gateway = _connect(loop, channel, self._start)
        self._vouch = partial(vouch, control)

    def _start(self) -> None:
        self._loop.watch(self._channel, self._take_order)
        self._loop.every(self._loop.heartbeat / BEATS, self._vouch)
        self._loop.ready()

    def _take_order(self) -> None:
        offset, size = ORDER.unpack(self._channel.recv(ORDER.size))
        self._sends.append(self._gateway.Issend(self._memory[offset : offset + size], 0))
        if len(self._sends) == 1:
            self._loop.expect(self._sends[0], self._sent)

    def _sent(self) -> None:
        """All sends move at once, but only the first is watched, so that receipts keep order."""
        self._sends.popleft()
        if self._sends:
            self._loop.expect(self._sends[0], self._sent)
        self._channel.send(RECEIPT)


class Gateway:
    """Accepts the couriers that its parent expects, and receives where its parent says."""

    def __init__(self, loop: Loop, channel: socket.socket, memory: int) -> None:
        self.loop, self._channel = loop, channel
        self.memory, self.scratch = memoryview(mmap.mmap(memory, 0)), memoryview(bytearray(PIECE))
        self.expected: dict[bytes, _Lane] = {}
        self._arrived: dict[bytes, MPI.Intercomm] = {}
        self._port = MPI.Open_port()
        loop.watch(channel, self._expect)
        loop.ready(self._port)

    def _expect(self) -> None:
        token, (descriptor,), *_ = socket.recv_fds(self._channel, TOKEN, 1)
        self.expected[token] = _Lane(self, token, socket.socket(fileno=descriptor))
        self._pair(token)
        courier, shown = _accept(self.loop, self._port), bytearray(TOKEN)
        self.loop.expect(courier.Irecv(shown, 0), partial(self._identify, courier, shown))

    def _identify(self, courier: MPI.Intercomm, token: bytearray) -> None:
        self._arrived[bytes(token)] = courier
        self._pair(bytes(token))

    def _pair(self, token: bytes) -> None:
        """A courier may overtake its own knock, and be accepted on another's."""
        if token in self.expected and token in self._arrived:
            self.expected.pop(token).connect(self._arrived.pop(token))


class _Lane:
    def __init__(self, gateway: Gateway, token: bytes, channel: socket.socket) -> None:
        self._gateway, self._token, self._channel = gateway, token, channel
        self._courier: MPI.Intercomm | None = None
        self._order = b""
        self._request = MPI.REQUEST_NULL
        self._leaving = False
        gateway.loop.watch(channel, self._take_order)

    def connect(self, courier: MPI.Intercomm) -> None:
        self._courier = courier
        self._receive()

    def _take_order(self) -> None:
        self._order = b""
        with contextlib.suppress(ConnectionError):
            self._order = self._channel.recv(ORDER.size)
        if self._order:
            self._receive()
            return
        self._leaving = True
        self._gateway.loop.unwatch(self._channel)
        if self._request:
            self._request.Cancel()
        else:
            self._answer()

    def _receive(self) -> None:
        if self._courier and self._order:
            offset, size = ORDER.unpack(self._order)
            memory = self._gateway.scratch if offset == DISCARD else self._gateway.memory[offset:]
            self._request = self._courier.Irecv(memory[:size], 0)
            self._gateway.loop.expect(self._request, self._answer)

    def _answer(self) -> None:
        with contextlib.suppress(ConnectionError):
            self._channel.send(RECEIPT)
        if self._leaving:
            self._channel.close()
            self._gateway.expected.pop(self._token, None)
            if self._courier:
                self._courier.Free()


class Relay:
    """Copies a byte stream both ways, until a message of length zero."""

    def __init__(self, loop: Loop, channel: socket.socket, stream: int, *, joining: bool) -> None:
        self._loop, self._channel, self._stream = loop, channel, socket.socket(fileno=stream)
        self._inbox = bytearray(2**18)
        if joining:
            self._peer = _connect(loop, channel, self._start)
            return
        self._port = MPI.Open_port()
        self._deadline = time.monotonic() + start_limit(loop.heartbeat)
        loop.every(loop.heartbeat / BEATS, self._stand_in)
        loop.watch(channel, self._expect)
        loop.ready(self._port)

    def _stand_in(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError("nobody joined")
        self._stream.sendall(HEARTBEAT)

    def _expect(self) -> None:
        token, shown = self._channel.recv(TOKEN), bytearray(TOKEN)
        self._peer = _accept(self._loop, self._port)
        self._loop.expect(self._peer.Irecv(shown, 0), partial(self._identify, token, shown))

    def _identify(self, token: bytes, shown: bytearray) -> None:
        if not hmac.compare_digest(token, shown):
            raise PermissionError("a stranger connected")
        self._start()

    def _start(self) -> None:
        self._loop.cancel(self._stand_in)
        self._listen()
        self._receive()
        self._loop.ready()

    def _listen(self) -> None:
        self._loop.watch(self._stream, self._send)

    def _send(self) -> None:
        self._loop.unwatch(self._stream)
        data = self._stream.recv(len(self._inbox) - 4)
        message = len(data).to_bytes(4, "little") + data
        self._loop.expect(self._peer.Issend(message, 0), self._listen if data else self._leave)

    def _receive(self) -> None:
        self._loop.expect(self._peer.Irecv(self._inbox, 0), self._deliver)

    def _deliver(self) -> None:
        if not (size := int.from_bytes(self._inbox[:4], "little")):
            self._leave()
        self._stream.sendall(memoryview(self._inbox)[4 : 4 + size])
        self._receive()

    def _leave(self) -> None:
        os._exit(0)

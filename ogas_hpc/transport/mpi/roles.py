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
from ogas_hpc.transport.frames import PIECE, Gate
from ogas_hpc.transport.handshake import TOKEN
from ogas_hpc.transport.mpi.loop import Loop
from ogas_hpc.transport.mpi.process import DISCARD, ORDER, start_limit
from ogas_hpc.transport.pulse import vouch
from ogas_hpc.transport.switchboard import BEATS
from ogas_hpc.transport.wire import HEARTBEAT

_ACCEPT_EVERY = 0.03
_DONE = b"."


class Port:
    def __init__(self) -> None:
        self.name = MPI.Open_port()
        self._info = MPI.Info.Create({"timeout": "2"})  # Milliseconds, spent spinning.

    def accept(self) -> MPI.Intercomm | None:
        try:
            return MPI.COMM_SELF.Accept(self.name, self._info)
        except MPI.Exception as error:
            if error.Get_error_class() != MPI.ERR_PORT:
                raise
            return None


def probe(loop: Loop, _channel: socket.socket) -> None:
    loop.ready(Port().name)


class Courier:
    """Sends the slots that its parent names, and reports each once the gateway has taken it."""

    def __init__(self, loop: Loop, channel: socket.socket, memory: int, control: int) -> None:
        self._loop, self._channel = loop, channel
        self._memory = memoryview(mmap.mmap(memory, 0))
        self._orders: deque[tuple[int, int]] = deque()
        gate: Gate = decoder(Gate).decode(channel.recv(2**16))
        self._gateway = MPI.COMM_SELF.Connect(gate.port)
        loop.expect(self._gateway.Issend(gate.token, 0), self._start)
        self._vouch = partial(vouch, control)

    def _start(self) -> None:
        self._loop.watch(self._channel, self._take_order)
        self._loop.every(self._loop.heartbeat / BEATS, self._vouch)
        self._loop.ready()

    def _take_order(self) -> None:
        self._orders.append(ORDER.unpack(self._channel.recv(ORDER.size)))
        if len(self._orders) == 1:
            self._send()

    def _send(self) -> None:
        offset, size = self._orders[0]
        self._loop.expect(self._gateway.Issend(self._memory[offset : offset + size], 0), self._sent)

    def _sent(self) -> None:
        self._orders.popleft()
        if self._orders:
            self._send()
        self._channel.send(_DONE)


class Gateway:
    """Accepts the couriers that its parent expects, and receives where its parent says."""

    def __init__(self, loop: Loop, channel: socket.socket, memory: int) -> None:
        self.loop, self._channel = loop, channel
        self.memory, self.scratch = memoryview(mmap.mmap(memory, 0)), memoryview(bytearray(PIECE))
        self.expected: dict[bytes, _Lane] = {}
        self._port = Port()
        loop.watch(channel, self._expect)
        loop.ready(self._port.name)

    def _expect(self) -> None:
        token, (descriptor,), *_ = socket.recv_fds(self._channel, TOKEN, 1)
        self.expected[token] = _Lane(self, token, socket.socket(fileno=descriptor))
        self.loop.every(_ACCEPT_EVERY, self._accept)

    def _accept(self) -> None:
        if not self.expected:
            self.loop.cancel(self._accept)
        elif courier := self._port.accept():
            token = bytearray(TOKEN)
            self.loop.expect(courier.Irecv(token, 0), partial(self._identify, courier, token))

    def _identify(self, courier: MPI.Intercomm, token: bytearray) -> None:
        if lane := self.expected.pop(bytes(token), None):
            lane.connect(courier)
        else:
            courier.Free()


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
            self._channel.send(_DONE)
        if self._leaving:
            self._channel.close()
            self._gateway.expected.pop(self._token, None)
            if self._courier:
                self._courier.Free()


class Relay:
    """Copies a byte stream both ways. Its first message is a proof; an empty one is the end."""

    def __init__(self, loop: Loop, channel: socket.socket, stream: int) -> None:
        self._loop, self._stream = loop, socket.socket(fileno=stream)
        port, self._ours, self._theirs = decoder(tuple[str, bytes, bytes]).decode(
            channel.recv(2**16)
        )
        self._inbox = bytearray(2**18)
        self._joining = bool(port)
        if self._joining:
            self._greet(MPI.COMM_SELF.Connect(port))
            return
        self._port = Port()
        self._deadline = time.monotonic() + start_limit(loop.heartbeat)
        loop.every(_ACCEPT_EVERY, self._accept)
        loop.every(loop.heartbeat / BEATS, self._stand_in)
        loop.ready(self._port.name)

    def _stand_in(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError("nobody joined")
        self._stream.sendall(HEARTBEAT)

    def _accept(self) -> None:
        if peer := self._port.accept():
            self._loop.cancel(self._accept)
            self._greet(peer)

    def _greet(self, peer: MPI.Intercomm) -> None:
        self._peer, proof = peer, bytearray(TOKEN)
        if self._joining:
            peer.Send(self._ours, 0)
        self._loop.expect(peer.Irecv(proof, 0), partial(self._verify, proof))

    def _verify(self, proof: bytearray) -> None:
        trusted = hmac.compare_digest(proof, self._theirs)
        if not self._joining:
            self._peer.Send(self._ours if trusted else bytes(TOKEN), 0)
        if not trusted:
            raise PermissionError("the peer belongs to another campaign, or another start of it")
        self._loop.cancel(self._stand_in)
        self._listen()
        self._receive()
        if self._joining:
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

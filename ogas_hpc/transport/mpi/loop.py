"""Inside an MPI child: one thread that waits for sockets and MPI requests without spinning."""

import contextlib
import select
import socket
import time
from collections.abc import Callable
from pathlib import Path

from mpi4py import MPI

from ogas_hpc.transport.switchboard import BEATS

Callback = Callable[[], object]


def open_files() -> dict[int, str]:
    files = {}
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            files[int(link.name)] = str(link.readlink())
    return files


class Loop:
    def __init__(self, lifeline: socket.socket, heartbeat: float) -> None:
        self.heartbeat = heartbeat
        self._lifeline = lifeline
        self._readers: dict[int, Callback] = {}
        self._requests: list[MPI.Request] = []
        self._completions: list[Callback] = []
        self._timers: dict[Callback, tuple[float, float]] = {}
        self._moved = time.monotonic()
        # MPI has no call that sleeps until there is work, but its TCP provider has an epoll
        # descriptor that tells. With another provider, the timeouts alone drive it.
        network = [fd for fd, name in open_files().items() if "eventpoll" in name]
        self._idle, self._busy = select.epoll(), select.epoll()
        for descriptor in network:
            self._busy.register(descriptor, select.EPOLLIN)

    def say(self, line: str) -> None:
        self._lifeline.sendall(f"{line}\n".encode())

    def ready(self, greeting: str = "") -> None:
        self.say(f"ready {greeting}")
        self.every(self.heartbeat / BEATS, self._beat)

    def _beat(self) -> None:
        with contextlib.suppress(BlockingIOError):  # A busy parent may not read for hours.
            self._lifeline.send(b"beat\n", socket.MSG_DONTWAIT)

    def every(self, seconds: float, callback: Callback) -> None:
        self._timers.setdefault(callback, (0.0, seconds))

    def cancel(self, callback: Callback) -> None:
        self._timers.pop(callback, None)

    def watch(self, channel: socket.socket, callback: Callback) -> None:
        self._readers[channel.fileno()] = callback
        for poller in self._idle, self._busy:
            poller.register(channel, select.EPOLLIN)

    def unwatch(self, channel: socket.socket) -> None:
        if self._readers.pop(channel.fileno(), None):
            for poller in self._idle, self._busy:
                poller.unregister(channel)

    def expect(self, request: MPI.Request, callback: Callback) -> None:
        self._requests.append(request)
        self._completions.append(callback)
        self._moved = time.monotonic()

    def run(self) -> None:
        due = 0.0
        while True:
            if (now := time.monotonic()) >= due:
                self._ring(now)
            self._test()
            due = min(self._timers.values(), default=(now + 1, 0))[0]
            wait = max(due - now, 0)
            if self._requests:
                quiet = now - self._moved
                events = self._busy.poll(min(wait, max(0.002, min(quiet / 4, 0.1))), 64)
                if events and quiet > 1:
                    time.sleep(0.001)  # In case the provider's descriptor stays ready.
            else:
                events = self._idle.poll(wait, 64)
            for descriptor, _ in events:
                if reader := self._readers.get(descriptor):
                    reader()

    def _ring(self, now: float) -> None:
        for callback, (due, seconds) in list(self._timers.items()):
            if due <= now:
                self._timers[callback] = (now + seconds, seconds)
                callback()

    def _test(self) -> None:
        while self._requests and (done := MPI.Request.Testsome(self._requests)):
            self._moved = time.monotonic()
            callbacks = [self._completions[index] for index in sorted(done)]
            for index in sorted(done, reverse=True):
                del self._requests[index], self._completions[index]
            for callback in callbacks:
                callback()

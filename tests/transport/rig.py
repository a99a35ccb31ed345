"""A plain sink, and the far ends of connections as real processes: `python -m ... ROLE ARGS`."""

import ctypes
import mmap
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from ogas_hpc.config.cluster import ClusterSettings
from ogas_hpc.domain import TRAINING, Address, Assignment, Attempt, Credentials
from ogas_hpc.transport import FrameSender, FrameServer, Link, listen_hosts
from tests.tools.waiting import until

CREDENTIALS = Credentials("campaign", b"a secret that never travels", 3)
ROOT = Path(__file__).parents[2]
BRIEF = 2
"""The heartbeat of tests that wait for it."""


def cluster(heartbeat=60, scheduler="local", **settings):
    return ClusterSettings(scheduler=scheduler, heartbeat=heartbeat, **settings)


def address(port):
    return Address(("127.0.0.1",), int(port))


def assignment(simulation):
    return Assignment(Attempt(TRAINING, simulation, 1), np.array([0.25, simulation]))


def frames(simulation, count, shape):
    return np.random.default_rng(simulation).random((count, *shape), np.float32)


def stream(sender, simulation, count=5, shape=(2, 8), finish=True):
    opened = sender.open(assignment(simulation), shape)
    for frame in frames(simulation, count, shape):
        opened.send(frame)
    if finish:
        opened.finish()
    return opened


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def helpers(role, parent=None):
    found = []
    for child in psutil.Process(parent).children():
        try:
            if role in child.cmdline():
                found.append(child)
        except psutil.NoSuchProcess:
            pass
    return found


def spawn(role, *arguments):
    """Start a role below, and return it with the first line that it prints."""
    command = [sys.executable, "-u", "-m", "tests.transport.rig", role, *map(str, arguments)]
    process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    with process.stdout:
        return process, process.stdout.readline().strip()


class Sink:
    """Keeps each attempt's frames by simulation. Clear `room` to make it full."""

    block_bytes = 2**18

    def __init__(self):
        self.descriptor = os.memfd_create("test-sink")
        os.ftruncate(self.descriptor, 2**30)
        self.memory = memoryview(mmap.mmap(self.descriptor, 0))
        self.room = threading.Event()
        self.room.set()
        self.shapes, self.units, self.blocks, self.reserved = {}, {}, {}, {}
        self.finished, self.dropped, self.waiting = set(), set(), set()
        self.on_reserve = self.on_release = lambda: None
        self._lock, self._end = threading.Lock(), 0

    def frames(self, simulation):
        return np.concatenate(self.blocks[simulation])

    def begin(self, assignment, shape, mesh=0):
        simulation = assignment.attempt.simulation
        self.shapes[simulation], self.units[simulation] = shape, assignment.unit
        self.blocks[simulation] = []
        return simulation not in self.dropped

    def reserve(self, attempt, size, wanted):
        while wanted() and attempt.simulation not in self.dropped:
            if self.room.wait(0.02):
                with self._lock:
                    offset, self._end = self._end, self._end + -(-size // 64) * 64
                self.on_reserve()
                self.reserved[offset] = size
                return offset
            self.waiting.add(attempt.simulation)
        return None

    def publish(self, attempt, offset, frames):
        shape = (frames, *self.shapes[attempt.simulation])
        block = np.frombuffer(self.memory[offset:][: self.reserved.pop(offset)], np.float32)
        self.blocks[attempt.simulation].append(block.reshape(shape))

    def release(self, offset):
        self.on_release()
        del self.reserved[offset]

    def finish(self, attempt):
        self.finished.add(attempt.simulation)
        return attempt.simulation not in self.dropped

    def drop(self, attempt):
        self.dropped.add(attempt.simulation)


def idle_sender(port, transport, heartbeat):
    sender = FrameSender(address(port), CREDENTIALS, transport, cluster(float(heartbeat)))
    stream(sender, 0)
    stream(sender, 1, finish=False)
    print("mpi4py" in sys.modules)
    time.sleep(600)


def flooding_sender(port, transport, heartbeat):
    sender = FrameSender(address(port), CREDENTIALS, transport, cluster(float(heartbeat)))
    print("connected")
    stream(sender, 1, 2, (1, 2**24))


def compiled_sender(port, transport, heartbeat):
    sender = FrameSender(address(port), CREDENTIALS, transport, cluster(float(heartbeat)))
    opened = stream(sender, 1, finish=False)
    ctypes.PyDLL(None).sleep(2 * int(heartbeat))  # Holds the interpreter's lock.
    opened.finish()
    sender.close()


def full_server(heartbeat):
    sink = Sink()
    sink.room.clear()
    print(FrameServer(sink, "127.0.0.1", CREDENTIALS, cluster(float(heartbeat))).port)
    time.sleep(600)


def idle_link(port):
    Link.connect(address(port), CREDENTIALS, str, BRIEF).send("here")
    print("connected")
    time.sleep(600)


def server_job(folder):
    settings, sink = cluster(scheduler="slurm"), Sink()
    bind, hosts = listen_hosts(settings)
    server = FrameServer(sink, bind, CREDENTIALS, settings)
    Path(folder, "staged").write_text(f"{server.port} {' '.join(hosts)}")
    Path(folder, "staged").rename(Path(folder, "endpoint"))
    until(lambda: sink.finished)
    assert helpers("gateway")
    np.save(Path(folder, "frames.npy"), sink.frames(7))
    until(Path(folder, "sent").exists)
    server.close()
    print(os.uname().nodename, *Path("/dev/shm").iterdir())


def sender_job(folder):
    until(Path(folder, "endpoint").exists)
    port, *hosts = Path(folder, "endpoint").read_text().split()
    far = Address(tuple(hosts), int(port))
    sender = FrameSender(far, CREDENTIALS, "mpi", cluster(scheduler="slurm"))
    stream(sender, 7, 3, (3, 2**18))
    Path(folder, "sent").touch()
    sender.close()
    print(os.uname().nodename, *Path("/dev/shm").iterdir())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

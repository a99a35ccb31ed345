"""The entry point of MPI children: ROLE HEARTBEAT LIFELINE CHANNEL [DESCRIPTOR]..."""

import math
import os
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ogas_hpc.processes import follow_parent
from ogas_hpc.transport.mpi.process import start_limit


def main(role: str, heartbeat: float, lifeline: socket.socket, descriptors: list[int]) -> None:
    # MPICH makes a file in /dev/shm as it starts. Dying with the parent before we have
    # removed it would leave it there, so until then only an alarm bounds our life.
    signal.alarm(math.ceil(start_limit(heartbeat)))
    from ogas_hpc.transport.mpi import loop, roles

    for name in loop.open_files().values():
        if name.startswith("/dev/shm/mpich_"):
            Path(name).unlink(missing_ok=True)
    follow_parent()
    signal.alarm(0)
    known: dict[str, Callable[..., object]] = {
        "probe": roles.probe,
        "courier": roles.Courier,
        "gateway": roles.Gateway,
        "relay": partial(roles.Relay, joining=False),
        "far relay": partial(roles.Relay, joining=True),
    }
    events = loop.Loop(lifeline, heartbeat)
    known[role](events, socket.socket(fileno=descriptors[0]), *descriptors[1:])
    events.run()


if __name__ == "__main__":
    lifeline = socket.socket(fileno=int(sys.argv[3]))
    try:
        main(sys.argv[1], float(sys.argv[2]), lifeline, [int(word) for word in sys.argv[4:]])
    except Exception as error:
        lifeline.sendall(f"failed {' '.join(str(error).split())}\n".encode())
    finally:
        os._exit(1)  # MPI_Finalize would wait for peers that may be dead.

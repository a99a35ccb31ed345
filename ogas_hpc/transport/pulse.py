"""A child that keeps a sender's heartbeat while a compiled solver holds the interpreter's lock."""

import contextlib
import os
import sys
import time

import psutil

from ogas_hpc.processes import follow_parent
from ogas_hpc.transport.wire import HEARTBEAT


def vouch(control: int) -> None:
    """Send a heartbeat on the parent's control connection, unless the parent is stopped."""
    if psutil.Process(os.getppid()).status() != psutil.STATUS_STOPPED:
        with contextlib.suppress(OSError):
            os.write(control, HEARTBEAT)


if __name__ == "__main__":
    follow_parent()
    while True:
        vouch(int(sys.argv[1]))
        time.sleep(float(sys.argv[2]))

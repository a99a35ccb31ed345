"""Copy a campaign to OUT/0, OUT/1, ... In copy N, save a checkpoint and die at file call N."""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import zarr  # noqa: F401 - once, and not in every child

from ogas_hpc.store.checkpoints import Checkpoints
from tests.store.states import save

FILE_CALLS = {"mkdir", "open", "write", "flush", "fsync", "rename", "unlink", "rmdir"}


def die_at(fatal):
    calls = itertools.count()

    def watch(_frame, event, function):
        if event == "c_call" and function.__name__ in FILE_CALLS and next(calls) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)


if __name__ == "__main__":
    campaign, out = map(Path, sys.argv[1:])
    for call in itertools.count():
        copy = shutil.copytree(campaign, out / str(call))
        if (child := os.fork()) == 0:
            die_at(call)
            save(Checkpoints(copy), 3)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)

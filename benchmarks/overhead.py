"""What streaming adds to a solver that computes for 10 ms between frames of 256 KiB.

The time is a whole simulation's, from the order to the buffer's receipt of the last frame, against
the same solver run alone with its sends off. Solver, worker and sender share one core; the buffer
has another. Fields are doubles. It needs cc and gfortran.
"""

import multiprocessing
import os
import queue
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.rows import Row
from ogas_hpc.buffer import Buffer
from ogas_hpc.client.worker import Worker
from ogas_hpc.config import Campaign
from ogas_hpc.config.layers import TEMPLATES
from ogas_hpc.config.references import import_reference
from ogas_hpc.domain import TRAINING, Address, Assignment, Attempt
from ogas_hpc.domain.messages import Finished, FrameShape, Order, Quit
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.transport import FrameServer

FRAMES, ROUNDS, SHAPE = 200, 3, (1, 256, 256)
SOURCES = {
    "solver.py": f"""
import time
import numpy as np
from ogas_hpc import Frame

def simulate(point):
    u = np.zeros((256, 256))
    for step in range({FRAMES}):
        end = time.thread_time() + 0.01
        u += 1
        while time.thread_time() < end:
            pass
        yield Frame({{"u": u}}, time=step)
""",
    "solver.c": f"""
#include <time.h>
#include "ogas.h"
static double u[256 * 256];
int main(int alone, char **words) {{
    alone -= 1;
    if (!alone) ogas_open(0, 1);
    for (int step = 0; step < {FRAMES}; step++) {{
        clock_t end = clock() + CLOCKS_PER_SEC / 100;
        for (int i = 0; i < 256 * 256; i++) u[i] += 1;
        while (clock() < end) {{}}
        if (!alone) ogas_send("u", u, 2, (int[]){{256, 256}}), ogas_end_frame(step);
    }}
    if (!alone) ogas_close();
}}
""",
    "solver.f90": f"""
use ogas
double precision :: u(256, 256) = 0, began, now
logical :: sends
sends = command_argument_count() == 0
if (sends) call ogas_open(0, 1)
do i = 1, {FRAMES}
  call cpu_time(began)
  u = u + 1
  now = began
  do while (now < began + 0.01d0)
    call cpu_time(now)
  end do
  if (sends) call ogas_send("u", u)
  if (sends) call ogas_end_frame(real(i))
end do
if (sends) call ogas_close()
end
""",
}


class Coordinator:
    """Stands at the other end of a worker's link, for one order."""

    closed = False

    def __init__(self, order: Order) -> None:
        self._messages = queue.SimpleQueue()
        self._messages.put(order)
        self.receive = lambda _timeout: self._messages.get()

    def send(self, report) -> None:
        assert isinstance(report, FrameShape) or report.frames == FRAMES, report
        self._messages.put(Quit() if isinstance(report, Finished) else report)


def _serve(path: Path, core: int, connection) -> None:
    os.sched_setaffinity(0, {core})
    directory = CampaignDirectory(path)
    buffer = Buffer(directory.campaign, nodes=1, seed=0, held_out=print)
    server = FrameServer(buffer, "127.0.0.1", directory.credentials(1), directory.campaign.cluster)
    with closing(server):
        connection.send(server.port)
        while attempt := connection.recv():
            buffer.drop(attempt)


def _seconds(work, *arguments) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def _measure(name: str, folder: Path, cores: list[int], tables: dict, alone) -> Row:
    campaign = Campaign.model_validate(
        {**tables, "space": {"a": [0, 1]}, "cluster": {"scheduler": "local"}}
    )
    directory = CampaignDirectory.create(folder / name, campaign, folder / "campaign.toml")
    here, there = multiprocessing.Pipe()
    service = multiprocessing.get_context("spawn").Process(
        target=_serve, args=(directory.path, cores[0], there), daemon=True
    )
    service.start()
    there.close()
    address, ours, theirs = Address(("127.0.0.1",), here.recv()), [], []
    with closing(Worker(directory, {cores[-1]}, {"OMP_NUM_THREADS": "1"})) as worker:
        for simulation in range(ROUNDS + 1):  # The first, which connects, is not counted.
            assignment = Assignment(Attempt(TRAINING, simulation, 1), np.zeros(1))
            link = Coordinator(Order([assignment], address, 1, "socket", SHAPE, 3600))
            ours.append(_seconds(worker.serve, link, lambda: False))
            here.send(assignment.attempt)
            theirs.append(_seconds(alone))
    here.send(None)
    service.join()
    streamed, bare = (statistics.median(each[1:]) * 1000 / FRAMES for each in (ours, theirs))
    return Row(f"overhead {name}", streamed, bare, bare / streamed, 1 / 1.05, "ms per frame")


def run() -> list[Row]:
    cores, client = sorted(os.sched_getaffinity(0)), TEMPLATES / "client"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, text in SOURCES.items():
            (folder / name).write_text(text)
        for words in (
            ["cc", "-O2", "-c", client / "ogas.c"],
            ["cc", "-O2", "-I", client, "solver.c", "ogas.o", "-o", "C.exe"],
            [
                "gfortran",
                "-O2",
                client / "ogas_mod.f90",
                "solver.f90",
                "ogas.o",
                "-o",
                "Fortran.exe",
            ],
        ):
            subprocess.run(words, cwd=folder, check=True)
        python = {"solver": f"{folder}/solver.py:simulate"}
        script = [sys.executable, "-c", "import solver; all(solver.simulate({}))"]
        ways = {
            "Python": ({"problem": python}, lambda: all(import_reference(python["solver"])({}))),
            "Python apart": (
                {"problem": {**python, "python": sys.executable}},
                lambda: subprocess.run(script, cwd=folder, check=True),
            ),
        }
        for name in ("C", "Fortran"):
            program = str(folder / f"{name}.exe")
            tables = {"problem": {"solver": "program"}, "program": {"commands": [program]}}
            ways[name] = (
                tables,
                lambda program=program: subprocess.run([program, "alone"], check=True),
            )
        try:
            return [_measure(name, folder, cores, *way) for name, way in ways.items()]
        finally:
            os.sched_setaffinity(0, cores)

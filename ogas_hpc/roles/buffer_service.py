"""A trainer node's buffer service: frames in, batches out, and its share of each checkpoint."""

import ctypes
import socket
import sys
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from itertools import count
from pathlib import Path

from ogas_hpc.background import Background
from ogas_hpc.buffer import Buffer, RankServer, shards_in_use
from ogas_hpc.buffer.spooling import SpoolingBuffer
from ogas_hpc.domain import Address, Attempt, Trajectory
from ogas_hpc.domain import messages as m
from ogas_hpc.processes import follow_parent
from ogas_hpc.roles.contact import connect
from ogas_hpc.roles.reporting import last_words, start_logging
from ogas_hpc.schedulers import current_task
from ogas_hpc.store.checkpoints import Checkpoint, write_part
from ogas_hpc.store.directory import CALIBRATION, GENERATED, VALIDATION, CampaignDirectory
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.store.spool import SPOOL, SpoolWriter
from ogas_hpc.transport import FrameServer, Link, listen_hosts, probe_mpi

_LOOK = 0.25
_GIL_SECONDS = 1e-4
"""For each sender. A thread that waits for the GIL wakes once a switch interval, to ask again."""
_PART = "buffer-"
_M_ARENA_MAX = -8


class _Service:
    def __init__(self, directory: CampaignDirectory, link: Link, incarnation: int) -> None:
        self._directory, self._link, self._incarnation = directory, link, incarnation
        self._task = task = current_task()
        self._held_out = cache(lambda name: HeldOut(directory.held_out(name)))
        seed = directory.campaign.seed * task.nodes + task.node
        self._errors: list[OSError] = []
        settings = directory.campaign, task.nodes, seed, self._keep
        spool = SpoolWriter(directory.path / SPOOL) if directory.campaign.data.archive else None
        self._spool = spool
        self._buffer = (
            SpoolingBuffer(*settings, spool, self._errors.append) if spool else Buffer(*settings)
        )
        self._background = Background()
        self._saves = count()

    def serve(self, ranks: Sequence[socket.socket]) -> None:
        buffer, link, cluster = self._buffer, self._link, self._directory.campaign.cluster
        mpi_fault = "" if cluster.transport == "socket" else probe_mpi(cluster) or ""
        missing = self._restore(link.receive())
        RankServer(buffer, ranks)
        bind, hosts = listen_hosts(cluster)
        server = FrameServer(buffer, bind, self._directory.credentials(self._incarnation), cluster)
        link.send(m.Serving(Address(hosts, server.port), missing, mpi_fault))
        reported = None
        while True:
            self._obey(link.receive(_LOOK))
            self._background.settle()
            if error := buffer.fault or next(iter(self._errors), None):
                raise error
            if (fill := buffer.fill()) != reported:
                link.send(m.Filled(reported := fill))

    def _obey(self, command: m.Command | None) -> None:
        match command:
            case m.Drop(attempt):
                self._buffer.drop(attempt)
            case m.Phase(inputs_ended, steps_spent):
                if inputs_ended:
                    self._buffer.inputs_ended()
                if steps_spent:
                    self._buffer.steps_spent()
            case m.Flush(name):
                self._background.run(self._held_out(name).flush, lambda _: self._link.send(command))
            case m.Save(staging, patience):
                self._background.run(partial(self._save, Path(staging), patience))

    def _keep(self, name: str, trajectory: Trajectory) -> None:
        try:
            (self._spool if self._spool and name == SPOOL else self._held_out(name)).add(trajectory)
        except OSError as error:
            self._errors.append(error)  # This is a sender's thread, which cannot report it.
            raise

    def _save(self, staging: Path, patience: float) -> None:
        node = self._task.node
        self._directory.buffer.mkdir(exist_ok=True)
        name = f"{self._incarnation}-{node}-{next(self._saves)}.zarr.zip"
        table = self._buffer.save(self._directory.buffer, f"shard-{name}", patience)
        write_part(staging, f"{_PART}{node}", table)
        for held_out in (VALIDATION, GENERATED, CALIBRATION):
            self._held_out(held_out).flush()
        if self._spool:
            self._spool.flush()
        if self._errors:
            raise self._errors[0]  # What a failed write lost must not be committed as done.
        self._link.send(m.Saved([f"{_PART}{node}"], sorted(shards_in_use(table))))

    def _restore(self, order: m.Restore) -> list[int]:
        if not order.checkpoint:
            return []
        checkpoint, unfinished = Checkpoint(Path(order.checkpoint)), set(order.unfinished)
        nodes = sum(part.startswith(_PART) for part in checkpoint.parts)
        tables = [checkpoint.read(f"{_PART}{node}") for node in range(nodes)]

        def done(attempt: Attempt) -> bool:
            return attempt.simulation < order.issued and attempt.simulation not in unfinished

        return self._buffer.restore(self._directory.buffer, tables, done, self._task.node)


def main(path: str, incarnation: str, *ranks: str) -> None:
    follow_parent()
    # Or malloc keeps eight heaps for each core, and the senders' threads slowly swell them all.
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    start_logging("buffer")
    directory, task = CampaignDirectory(path), current_task()
    senders = directory.campaign.workers / task.nodes
    sys.setswitchinterval(max(sys.getswitchinterval(), senders * _GIL_SECONDS))
    tempfile.tempdir = path  # A node's own temporary folder is often in memory.
    link = connect(directory, int(incarnation), m.Hello("buffer", task.id, task.node))
    with last_words(link):
        sockets = [socket.socket(fileno=int(rank)) for rank in ranks]
        _Service(directory, link, int(incarnation)).serve(sockets)


if __name__ == "__main__":
    main(*sys.argv[1:])

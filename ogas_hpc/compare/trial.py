"""One campaign of a study: starting or resuming it, and following it to its end."""

import contextlib
import time
from pathlib import Path

import psutil

from ogas_hpc.compare.runs import Record, differences
from ogas_hpc.config import Campaign
from ogas_hpc.coordinator.endings import cancel
from ogas_hpc.coordinator.listing import with_lists
from ogas_hpc.coordinator.overview import overview
from ogas_hpc.coordinator.starting import begin, begin_again
from ogas_hpc.domain import CampaignError, Status
from ogas_hpc.schedulers import Job, Scheduler, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory

_WINDING_UP = 5.0
"""Seconds between polls once a campaign has ended, and its jobs have not."""


class Trial:
    def __init__(self, path: Path, campaign: Campaign, variant: str, position: int) -> None:
        self.path, self.campaign, self.variant = path, campaign, variant
        begun = (path / "campaign.json").exists()
        self._record = Record.read(path) or Record(variant, position, None if begun else 0.0)
        self._record.variant, self._record.position = variant, position
        self._polled = time.monotonic()
        self._jobs: list[Job] = []
        self._cpu: dict[psutil.Process, float] | None = None
        self._directory: CampaignDirectory | None = None
        self._scheduler: Scheduler = open_scheduler(path, campaign)
        self.status = Status()
        if begun:
            self._directory = CampaignDirectory(path)
            self._check_unchanged(self._directory)

    @property
    def alive(self) -> bool:
        return any(job.alive for job in self._jobs)

    def take_up(self) -> None:
        """Find out what an earlier call has left."""
        if self._directory:
            self._poll()
            if self.alive and self.status.ended:
                cancel(self._directory)
                self._poll()
            self._record.write(self.path)

    def start(self, makes_held_out: bool) -> None:
        if self._directory:
            begin_again(self._directory, self.campaign, self.status)
        else:
            self._directory = begin(self.path, self.campaign, with_lists(self.campaign)[1])
        record = self._record
        record.made_held_out |= makes_held_out
        # Its CPU time is unknown, unless we see it to its end.
        Record(record.variant, record.position, None, record.made_held_out).write(self.path)
        self._cpu = {} if self.campaign.cluster.scheduler == "local" else None
        self._poll()

    def follow(self, among: int) -> None:
        """Look again. Trials take turns at Slurm, so that all of them ask as often as one would."""
        assert self._directory
        interval = self._scheduler.interval
        if self.campaign.cluster.scheduler == "slurm":
            interval *= among
        if self._directory.status().ended:
            interval = min(interval, _WINDING_UP)
        self._sample_cpu()
        if time.monotonic() - self._polled >= interval:
            self._poll()
        if not self.alive:
            self._close()

    def stop(self) -> None:
        assert self._directory
        self._sample_cpu()
        cancel(self._directory)
        self._close()

    def _poll(self) -> None:
        assert self._directory
        self.status, self._jobs = overview(self._directory, self._scheduler)
        self._polled = time.monotonic()

    def _sample_cpu(self) -> None:
        """Local jobs are nobody's children, so only watching them shows what they use."""
        if self._cpu is None:
            return
        for job in filter(lambda job: job.alive, self._jobs):
            with contextlib.suppress(psutil.Error):
                supervisor = psutil.Process(int(job.id))
                for process in [supervisor, *supervisor.children(recursive=True)]:
                    self._cpu[process] = sum(process.cpu_times()[:2])

    def _close(self) -> None:
        if self._cpu is not None and self._record.cpu_seconds is not None:
            self._record.cpu_seconds += sum(self._cpu.values())
            self._record.write(self.path)

    def _check_unchanged(self, directory: CampaignDirectory) -> None:
        stored = directory.relocated()
        if keys := differences([stored, self.campaign], ("cluster", "checkpoint")):
            cause = f"it was started with other settings: {', '.join(keys)}"
            fix = "undo the change, or give the variant another name or the study another --dir"
            raise CampaignError(cause, fix, file=self.path)

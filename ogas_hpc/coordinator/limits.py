"""Reasons to stop that have nothing to do with the budget of steps and simulations."""

import time

from ogas_hpc.coordinator.agenda import Agenda
from ogas_hpc.coordinator.clock import awake
from ogas_hpc.coordinator.crew import Broken, Crew
from ogas_hpc.coordinator.dispatch import Dispatcher
from ogas_hpc.coordinator.endings import Ending
from ogas_hpc.coordinator.job_watch import JobWatch
from ogas_hpc.coordinator.overview import cancellation
from ogas_hpc.store.directory import CampaignDirectory

_LONGEST_STEP = 3600


class Limits:
    def __init__(
        self,
        directory: CampaignDirectory,
        crew: Crew,
        agenda: Agenda,
        dispatcher: Dispatcher,
        watch: JobWatch,
    ) -> None:
        self._directory, self._cluster = directory, directory.campaign.cluster
        self._crew, self._agenda, self._dispatcher, self._watch = crew, agenda, dispatcher, watch
        self._started = self._last_useful = self._stepped = awake()
        self._began_on_the_wall = time.time()
        self._step = crew.progress.step

    def reached(self, now: float) -> Ending | None:
        if reason := cancellation(self._directory):
            return Ending("cancelled", reason)
        for key, spent in zip(("cpu", "gpu"), self._watch.hours(now), strict=True):
            limit = getattr(self._cluster, f"max_{key}_hours")
            if limit and spent >= limit:
                reason = f"cluster.max_{key}_hours = {limit:g} is spent; resume with a higher one"
                return Ending("interrupted", reason)
        if now - self._started > self._cluster.patience and (absent := self._crew.absent()):
            raise Broken(f"no word from {', '.join(absent)}", whole_job=True)
        self._check_stall(now)
        idle = self._agenda.holds_back(self._crew.progress) and self._dispatcher.short_staffed
        if self._agenda.complete or not idle:
            self._last_useful = now
        elif now - self._last_useful > self._cluster.patience:
            if unheard := self._unheard_solver():
                reason = f"solver job {unheard} ran, but none reached the trainer: run ogas doctor"
                return Ending("failed", reason, self._watch.log_of(unheard))
            reason = f"no solver came within cluster.patience. {self._watch.trouble}"
            return Ending("no solvers", reason.strip())
        return None

    def _check_stall(self, now: float) -> None:
        """A process that is stuck in a driver or a file system still sends heartbeats."""
        progress = self._crew.progress
        excused = self._crew.serving and (progress.over or self._agenda.holds_back(progress))
        if excused or progress.step != self._step:
            self._step, self._stepped = progress.step, now
        elif now - self._stepped > (limit := max(self._cluster.patience, _LONGEST_STEP)):
            raise Broken(f"no training step for {limit:g} s")

    def _unheard_solver(self) -> str | None:
        """One that ran for long while we listened, if no worker at all has come."""
        for job in [] if self._dispatcher.joined else self._watch.jobs:
            in_our_time = (job.started or 0) > self._began_on_the_wall - self._cluster.patience / 2
            if job.role == "solvers" and in_our_time and job.seconds > self._cluster.patience * 0.8:
                return job.id
        return None

"""Reasons to stop that have nothing to do with the budget of steps and simulations."""

import time

from ogas_hpc.coordinator.agenda import Agenda
from ogas_hpc.coordinator.crew import Broken, Crew
from ogas_hpc.coordinator.dispatch import Dispatcher
from ogas_hpc.coordinator.endings import Ending
from ogas_hpc.coordinator.job_watch import JobWatch
from ogas_hpc.store.directory import CampaignDirectory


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
        self._started = self._last_useful = time.monotonic()

    def reached(self, now: float) -> Ending | None:
        if self._directory.cancel_request.exists():
            return Ending("cancelled", "cancelled on request")
        for key, spent in zip(("cpu", "gpu"), self._watch.hours(now), strict=True):
            limit = getattr(self._cluster, f"max_{key}_hours")
            if limit and spent >= limit:
                reason = f"cluster.max_{key}_hours = {limit:g} is spent; resume with a higher one"
                return Ending("interrupted", reason)
        if now - self._started > self._cluster.patience and (absent := self._crew.absent()):
            raise Broken(f"no word from {', '.join(absent)}", whole_job=True)
        idle = self._agenda.holds_back(self._crew.progress) and not self._dispatcher.workers
        if self._agenda.complete or not idle:
            self._last_useful = now
        elif now - self._last_useful > self._cluster.patience:
            reason = f"no solver came within cluster.patience. {self._watch.trouble}"
            return Ending("no solvers", reason.strip())
        return None

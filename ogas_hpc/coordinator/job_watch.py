"""Asks the scheduler seldom, and carries out what the fleet needs."""

import logging
import math
from functools import partial

from ogas_hpc.background import Background
from ogas_hpc.config import Campaign
from ogas_hpc.coordinator.clock import awake
from ogas_hpc.coordinator.endings import keep_standby
from ogas_hpc.coordinator.fleet import Changes, Fleet
from ogas_hpc.coordinator.overview import hours_of, log_tail
from ogas_hpc.domain import CampaignError
from ogas_hpc.schedulers import Job, Scheduler, SchedulerError
from ogas_hpc.store.journal import Journal

log = logging.getLogger(__name__)

_FIRST_POLL = 3
"""Seconds left to the launcher, which may still be submitting."""


class RoleFailed(CampaignError):
    def __init__(self, cause: str, tail: str) -> None:
        super().__init__(cause, "put right what the log shows, then use ogas-submit --resume")
        self.tail = tail


class JobWatch:
    def __init__(self, campaign: Campaign, scheduler: Scheduler, journal: Journal) -> None:
        self.scheduler, self._journal = scheduler, journal
        self.fleet = Fleet(campaign)
        self.background = Background()
        self.jobs: list[Job] = []
        self.trouble = ""
        """The scheduler's last refusal."""
        self._polled = awake()
        self._next_poll = self._polled + min(scheduler.interval, _FIRST_POLL)
        self._hurried = -math.inf

    def tick(self, now: float) -> None:
        if not self.background.settle():
            return
        interval = self.scheduler.interval
        # A lost job earns one early poll in an interval.
        hurry = now >= self._hurried + interval and now >= self.fleet.next_due
        if hurry or now >= self._next_poll:
            self._hurried = now if hurry else self._hurried
            self._next_poll = now + interval
            self.background.run(self.scheduler.poll, self._review)

    def hours(self, now: float) -> tuple[float, float]:
        return hours_of(self.jobs, since_poll=now - self._polled)

    def log_of(self, job_id: str) -> str:
        return next((log_tail(job.log) for job in self.jobs if job.id == job_id), "")

    def _review(self, jobs: list[Job]) -> None:
        self.jobs, self._polled = jobs, awake()
        changes = self.fleet.review(jobs, self._polled)
        if job := changes.hopeless:
            raise RoleFailed(
                f"the {job.role} keep failing, last in job {job.id}", log_tail(job.log)
            )
        self.background.run(partial(self._carry_out, changes))

    def _carry_out(self, changes: Changes) -> None:
        try:
            if changes.cancel:
                log.info("cancelling jobs that are silent or not needed: %s", changes.cancel)
                self.scheduler.cancel(changes.cancel)
            for (role, pool), count in changes.submit.items():
                if submitted := self.scheduler.submit(role, count, pool=pool):
                    log.info("submitted %s: %s", role, submitted)
            keep_standby(self.scheduler, self.jobs, self._journal.job)
            self.trouble = ""
        except SchedulerError as error:
            if error.cause != self.trouble:
                log.warning("the scheduler refuses: %s", error.cause)
            self.trouble = error.cause

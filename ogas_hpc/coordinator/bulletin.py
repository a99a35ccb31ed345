"""Keeps the status file, the journal and the metrics up to date."""

import logging
from collections import deque
from functools import partial

import msgspec
from msgspec import structs

from ogas_hpc.background import Background
from ogas_hpc.coordinator.agenda import Agenda, counts
from ogas_hpc.coordinator.clock import awake
from ogas_hpc.coordinator.crew import Broken, Crew
from ogas_hpc.coordinator.dispatch import Dispatcher
from ogas_hpc.coordinator.job_watch import JobWatch
from ogas_hpc.coordinator.steering import Steering
from ogas_hpc.domain import Evaluation, Status
from ogas_hpc.store.directory import VALIDATION, CampaignDirectory
from ogas_hpc.store.journal import Journal

log = logging.getLogger(__name__)

_INTERVAL = 0.5
_STALL_SECONDS = 5
_RATE_SAMPLES = 600


class Bulletin:
    def __init__(
        self,
        directory: CampaignDirectory,
        journal: Journal,
        crew: Crew,
        agenda: Agenda,
        dispatcher: Dispatcher,
        steering: Steering,
    ) -> None:
        self._directory, self._journal, self._crew = directory, journal, crew
        self._agenda, self._dispatcher, self._steering = agenda, dispatcher, steering
        self._steps = directory.campaign.budget.steps
        self._background = Background()
        self._written = 0.0
        self._moved = deque([(awake(), crew.progress.step)], maxlen=_RATE_SAMPLES)
        self.evaluation: Evaluation | None = None

    def evaluated(self, evaluation: Evaluation) -> None:
        failed = self._agenda.held_out[VALIDATION].ledger.failed
        self.evaluation = evaluation = structs.replace(evaluation, failed=failed)
        log.info("step %d: held-out error %.3g", evaluation.step, evaluation.mean)
        line = partial(self._directory.append_metrics, **msgspec.to_builtins(evaluation))
        self._background.run(partial(line, loss=self._crew.progress.loss))

    def tick(self, now: float, watch: JobWatch) -> bool:
        """Write if it is time, and say whether it was."""
        if not self._background.settle() or now - self._written < _INTERVAL:
            return False
        self._written = now
        if self._crew.progress.step != self._moved[-1][1]:
            self._moved.append((now, self._crew.progress.step))
        status = self._status()
        status.cpu_hours, status.gpu_hours = watch.hours(now)
        if now - self._moved[-1][0] > _STALL_SECONDS:
            status.reason = self._why_still(watch)
        self._post(status)
        return True

    def close(self) -> None:
        self._post(self._status())
        self._background.settle(wait=True)

    def _post(self, status: Status) -> None:
        self._agenda.log.flush()
        self._background.run(partial(self._write, status, structs.replace(self._journal)))

    def _write(self, status: Status, journal: Journal) -> None:
        stored = self._directory.journal()
        if stored.incarnation != journal.incarnation:
            raise Broken("a newer trainer has taken over")
        if stored != journal:
            self._directory.write_journal(journal)
        self._directory.write_status(status)

    def _status(self) -> Status:
        progress, ledgers = self._crew.progress, self._agenda.ledgers
        return Status(
            state="running",
            step=progress.step,
            steps=self._steps,
            transport=self._dispatcher.transport.name,
            sampler_transport=self._steering.transport,
            simulations=counts(ledgers[:1]),
            held_out=counts(ledgers[1:]),
            workers=len(self._dispatcher.workers),
            buffer=self._crew.fill,
            loss=progress.loss,
            evaluation=self.evaluation,
            seconds_left=self._seconds_left(),
        )

    def _seconds_left(self) -> float | None:
        if len(self._moved) < 4:
            return None
        (began, first), (ended, last) = self._moved[1], self._moved[-1]
        return (self._steps - last) * (ended - began) / (last - first)

    def _why_still(self, watch: JobWatch) -> str:
        crew, agenda = self._crew, self._agenda
        if absent := crew.absent():
            return f"the trainer is starting: no word yet from {', '.join(absent[:4])}"
        if not self._dispatcher.workers and not agenda.complete:
            queued = sum(job.role == "solvers" and job.state == "pending" for job in watch.jobs)
            return f"no solver is running; {queued} wait in the queue. {watch.trouble}".strip()
        if crew.progress.step >= self._steps:
            return "training is over; the held-out sets are being completed and evaluated"
        if agenda.holds_back(crew.progress):
            return f"training waits for simulations; running: {counts(agenda.ledgers).running}"
        return "the trainer is busy with a long step or an evaluation"

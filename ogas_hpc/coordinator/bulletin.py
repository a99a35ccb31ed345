"""Keeps the status file, the journal and the chronicle up to date."""

import logging
from collections import deque
from functools import partial

from msgspec import structs

from ogas_hpc.background import Background
from ogas_hpc.coordinator.agenda import Agenda, counts
from ogas_hpc.coordinator.chronicle import Chronicle
from ogas_hpc.coordinator.clock import awake
from ogas_hpc.coordinator.crew import Broken, Crew
from ogas_hpc.coordinator.dispatch import Dispatcher
from ogas_hpc.coordinator.job_watch import JobWatch
from ogas_hpc.coordinator.steering import Steering
from ogas_hpc.domain import Evaluation, Status
from ogas_hpc.domain.scorecard import Scorecard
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
        self._chronicle = Chronicle(
            directory, self._background, journal.incarnation, crew.progress.step
        )
        self._written, self._observed = 0.0, awake()
        self._counted = self._observed
        self._hours = (0.0, 0.0)
        self._moved = deque([(awake(), crew.progress.step)], maxlen=_RATE_SAMPLES)
        self.evaluation: Evaluation | None = None

    def evaluated(self, evaluation: Evaluation, scorecard: Scorecard | None = None) -> None:
        failed = self._agenda.held_out[VALIDATION].ledger.failed
        self.evaluation = evaluation = structs.replace(evaluation, failed=failed)
        log.info("step %d: held-out error %.3g", evaluation.step, evaluation.mean)
        self._chronicle.evaluated(evaluation, scorecard, self._crew.progress.loss)

    def tick(self, now: float, watch: JobWatch) -> bool:
        """Write if it is time, and say whether it was."""
        self._observe(now)
        if not self._background.settle() or now - self._written < _INTERVAL:
            return False
        self._written = now
        if self._crew.progress.step != self._moved[-1][1]:
            self._moved.append((now, self._crew.progress.step))
        self._hours = watch.hours(now)
        status = self._status()
        if now - self._moved[-1][0] > _STALL_SECONDS:
            status.reason = self._why_still(watch)
        self._post(status)
        self._count_workers(now)
        self._chronicle.note(status, now)
        return True

    def close(self) -> None:
        self._post(status := self._status())
        self._chronicle.note(status, awake(), last=True)
        self._background.settle(wait=True)

    def _observe(self, now: float) -> None:
        progress, agenda = self._crew.progress, self._agenda
        if not self._crew.assembled:
            activity = "starting"
        elif progress.over:
            activity = "finishing"
        else:
            activity = "waiting" if agenda.holds_back(progress) else "working"
        self._chronicle.trainer_spent(now - self._observed, activity, progress.step, progress.loss)
        self._chronicle.steered(self._steering.generation, agenda.training.next_id)
        self._observed = now

    def _count_workers(self, now: float) -> None:
        workers, seconds = self._dispatcher.workers.values(), now - self._counted
        busy = 0 if self._crew.fill.blocked else sum(bool(worker.attempts) for worker in workers)
        self._chronicle.solvers_spent(
            working=busy * seconds, waiting=(len(workers) - busy) * seconds
        )
        self._counted = now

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
            sampler_transport=self._steering.sampler.transport,
            simulations=counts(ledgers[:1]),
            held_out=counts(ledgers[1:]),
            levels=self._agenda.quota.spending,
            workers=len(self._dispatcher.workers),
            buffer=self._crew.fill,
            loss=progress.loss,
            evaluation=self.evaluation,
            cpu_hours=self._hours[0],
            gpu_hours=self._hours[1],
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
        if crew.progress.over:
            return "training is over; the held-out sets are being completed and evaluated"
        if agenda.holds_back(crew.progress):
            return f"training waits for simulations; running: {counts(agenda.ledgers).running}"
        return "the trainer is busy with a long step or an evaluation"

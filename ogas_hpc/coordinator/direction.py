"""Tells ranks, buffers and the sampler what the campaign needs next, until it needs nothing."""

from ogas_hpc.coordinator.agenda import Agenda
from ogas_hpc.coordinator.clock import awake
from ogas_hpc.coordinator.crew import Crew
from ogas_hpc.coordinator.plateau import plateau
from ogas_hpc.domain import Evaluation, Problem
from ogas_hpc.domain.messages import Begin, Command, Flush, Generate, Pace, Phase, TakeSnapshot
from ogas_hpc.store.directory import CALIBRATION, VALIDATION, CampaignDirectory
from ogas_hpc.store.journal import Journal
from ogas_hpc.transport import Peer

_DRY_SECONDS = 5


class Director:
    def __init__(
        self,
        directory: CampaignDirectory,
        crew: Crew,
        agenda: Agenda,
        problem: Problem,
        checkpoint: str | None,
    ) -> None:
        self._directory, self._crew, self._agenda = directory, crew, agenda
        self._problem, self._checkpoint = problem, checkpoint
        self._told: dict[type, Command] = {}
        self._asked_to_generate: Peer | None = None
        self._last_fed = awake()
        self._cut_short = False
        self.reason = ""
        """Why training ends short of its budget."""

    @property
    def begun(self) -> bool:
        return Begin in self._told

    def direct_crew(self, journal: Journal, *, stop: bool) -> None:
        complete = self._agenda.training.complete
        if self._crew.serving:
            self._tell("buffer", Phase(complete, self._steps_spent))
        if not (self._crew.assembled and journal.shape):
            return
        if not self.begun:
            problem = journal.seen(self._problem)
            self._tell("rank", Begin(problem, self._checkpoint, self._crew.rendezvous))
        if self.reason and self._steps_spent and not self._cut_short:
            self._cut_short = True
            self._agenda.cut_short(self._crew.progress.step)
        if self.is_finished():
            journal.best = None  # A resume starts with all its patience, and a restart does not.
        validation, calibration = self._on_disk(VALIDATION), self._on_disk(CALIBRATION)
        held_out = validation or 0, None if validation is None else calibration
        self._tell("rank", Pace(self._agenda.step_limit, complete, *held_out, bool(self.reason)))
        if stop:
            self._tell("rank", TakeSnapshot(stop=True))

    def judge(self, evaluation: Evaluation, journal: Journal, gpu_hours: float) -> None:
        campaign = self._directory.campaign
        if campaign.fidelity.pretrains(evaluation.step, campaign.budget.steps):
            journal.best = None  # The error then levels off at the cheap level's bias.
        elif not (self.reason or self._steps_spent):
            self.reason = plateau(campaign.validation, journal, evaluation, gpu_hours)

    def refill_if_dry(self, now: float) -> None:
        """A last simulation can push all others out of the buffer, and then diverge."""
        dry = self._agenda.training.complete and self._crew.progress.starving
        if not dry or self._crew.fill.windows:
            self._last_fed = now
        elif now - self._last_fed > _DRY_SECONDS:
            done = [each.id for each in self._directory.simulations() if each.state == "done"]
            self._agenda.reopen(done[-self._directory.campaign.slack :])

    def complete_held_out(self, sampler: Peer | None) -> None:
        for name, held in self._agenda.held_out.items():
            if held.ledger.complete:
                if self._crew.serving and not held.flushing:
                    held.flushing = True
                    held.store.flush()
                    self._crew.tell("buffer", Flush(name))
            elif not held.unit and self._steps_spent and sampler is not self._asked_to_generate:
                self._asked_to_generate = sampler
                if sampler:
                    sampler.send(Generate(held.ledger.budget))

    def is_finished(self) -> bool:
        return (
            self._crew.serving
            and self._crew.progress.calibrated
            and self._agenda.complete
            and all(held.on_disk for held in self._agenda.held_out.values())
        )

    @property
    def _steps_spent(self) -> bool:
        progress = self._crew.progress
        return progress.over or progress.step >= self._directory.campaign.budget.steps

    def _on_disk(self, name: str) -> int | None:
        """A held-out set's done simulations, or None while it is incomplete."""
        if not (held := self._agenda.held_out.get(name)):
            return 0
        return held.ledger.done if held.on_disk else None

    def _tell(self, kind: str, command: Command) -> None:
        """Send a command, unless it is what was last said."""
        if self._told.get(type(command)) != command:
            self._told[type(command)] = command
            self._crew.tell(kind, command)

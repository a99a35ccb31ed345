"""Which simulation comes next, training or held-out, and what became of the others."""

import logging
from collections.abc import Collection

from ogas_hpc.coordinator.archivist import Archivist
from ogas_hpc.coordinator.held_out import held_out_sets
from ogas_hpc.coordinator.ledger import Event, Ledger, Reopen, Retry, Start
from ogas_hpc.coordinator.pace import Limiter
from ogas_hpc.coordinator.steering import Steering
from ogas_hpc.coordinator.streaks import SolverBroken
from ogas_hpc.domain import (
    TRAINING,
    Assignment,
    Counts,
    Problem,
    Proposal,
    SimulationRecord,
    State,
)
from ogas_hpc.domain.messages import Drop, Outcome, Progress
from ogas_hpc.store.directory import VALIDATION, CampaignDirectory
from ogas_hpc.store.lists import REPLAYED, Listed, read_lists
from ogas_hpc.store.simulations import SimulationLog, read_log

log = logging.getLogger(__name__)

_HELD_OUT_HASTE = 5
"""Held-out sets are complete once this share, inverted, of training has been handed out."""


class Agenda:
    def __init__(
        self,
        directory: CampaignDirectory,
        problem: Problem,
        steering: Steering,
        saved: State | None,
        step: int,
    ) -> None:
        self._directory, self._steering = directory, steering
        campaign = self._campaign = directory.campaign
        budget = campaign.budget
        self.training = Ledger(TRAINING, budget.simulations, campaign.problem.max_attempts)
        self.log = SimulationLog(directory.simulation_log, saved["log"] if saved else 0)
        self.slowest: float = saved["slowest"] if saved else 0.0
        start = (0, 0)
        if saved:
            self.training.restore(saved["ledger"])
            same_budget = list(saved["budget"]) == [budget.simulations, budget.steps]
            start = tuple(saved["start"]) if same_budget else (self.training.ended, step)
        self.limiter = Limiter(budget.simulations, budget.steps, campaign.slack, start)
        self.held_out = held_out_sets(directory, problem)
        validation = self.held_out.get(VALIDATION)
        lists = read_lists(directory.path, campaign.data.listed)
        steering.start_with(lists.get(TRAINING, Listed()))
        self._last_failure: SimulationRecord
        if validation and VALIDATION in lists:
            validation.unit = lists[VALIDATION].units.__getitem__
        self.archivist = (
            Archivist(directory, problem, validation) if campaign.data.archive else None
        )

    @property
    def ledgers(self) -> list[Ledger]:
        return [self.training, *(held.ledger for held in self.held_out.values())]

    @property
    def complete(self) -> bool:
        return all(ledger.complete for ledger in self.ledgers)

    @property
    def outstanding(self) -> int:
        """Simulations that have not ended."""
        return sum(max(0, ledger.budget - ledger.ended) for ledger in self.ledgers)

    @property
    def all_out(self) -> bool:
        """Whether every simulation that has not ended is running."""
        return self.outstanding == sum(ledger.running for ledger in self.ledgers)

    @property
    def step_limit(self) -> int:
        return self.limiter.step_limit(self.training.ended)

    def holds_back(self, progress: Progress) -> bool:
        """Whether training needs more simulations before its next step."""
        return progress.starving or progress.step >= self.step_limit

    def take(self, step: int, starving: bool) -> list[Assignment]:
        """Hand out one worker's batch, or nothing while solvers must wait."""
        ledger = self._most_urgent(step, starving)
        assignments: list[Assignment] = []
        while ledger and len(assignments) < self._campaign.problem.batch:
            if ledger.waiting:
                assignments += self._apply(ledger, Retry())[0]
            elif ledger.next_id < ledger.budget:
                assignments += self._apply(ledger, Start(self._proposal(ledger), step))[0]
            else:
                break
        return assignments

    def settle(self, outcome: Outcome) -> list[Drop]:
        purpose = outcome.attempt.purpose
        ledger = self.training if purpose == TRAINING else self.held_out[purpose].ledger
        return self._apply(ledger, outcome)[1]

    def reopen(self, simulations: Collection[int]) -> None:
        wanted = set(simulations)
        if wanted:
            log.warning("%d simulations are run again: their frames were not saved", len(wanted))
            self.log.flush()
            lines = read_log(self._directory.simulation_log)
            for record in {line.id: line for line in lines if line.id in wanted}.values():
                self._apply(self.training, Reopen(record))

    def hopeless(self) -> SolverBroken:
        return SolverBroken(self._last_failure)

    def state(self) -> State:
        return {
            "ledger": self.training.state(),
            "log": self.log.size,
            "slowest": self.slowest,
            "budget": [self.limiter.simulations, self.limiter.steps],
            "start": list(self.limiter.start),
        }

    def _most_urgent(self, step: int, starving: bool) -> Ledger | None:
        if retry := next((ledger for ledger in self.ledgers if ledger.waiting), None):
            return retry
        training = self.training
        limit = training.budget if starving else self.limiter.simulation_limit(step)
        may_train = training.next_id < limit
        lead = _HELD_OUT_HASTE * (training.next_id - self.limiter.slack) / training.budget
        for held in self.held_out.values():
            handed_out, budget = held.ledger.next_id, held.ledger.budget
            if held.unit and handed_out < budget and (handed_out < lead * budget or not may_train):
                return held.ledger
        return training if may_train else None

    def _proposal(self, ledger: Ledger) -> Proposal:
        if ledger is self.training:
            return self._steering.proposal(ledger.next_id)
        unit = self.held_out[ledger.purpose].unit
        assert unit
        return Proposal(unit(ledger.next_id), ledger.purpose)

    def _apply(self, ledger: Ledger, event: Event) -> tuple[list[Assignment], list[Drop]]:
        actions = ledger.apply(event)
        for action in actions:
            if isinstance(action, SimulationRecord):
                self._record(ledger.purpose, action)
        return (
            [action for action in actions if isinstance(action, Assignment)],
            [action for action in actions if isinstance(action, Drop)],
        )

    def _record(self, purpose: str, record: SimulationRecord) -> None:
        if record.source != REPLAYED:
            self.slowest = max(self.slowest, record.seconds)
        if purpose == TRAINING:
            self.log.append(record)
            if self.archivist:
                self.archivist.note(record, self.log.size)
        if record.state != "failed":
            return
        cause = f"{record.failure}: {record.detail}"
        log.warning("%s simulation %d failed (%s)", purpose, record.id, cause)
        if purpose == TRAINING:
            self._steering.avoid(record.unit)
        else:
            self.held_out[purpose].store.add_failure(record.id, record.unit, cause)
        self._last_failure = record
        if self.training.complete and not self.training.done:
            raise self.hopeless()


def counts(ledgers: Collection[Ledger]) -> Counts:
    return Counts(
        done=sum(ledger.done for ledger in ledgers),
        failed=sum(ledger.failed for ledger in ledgers),
        running=sum(ledger.running for ledger in ledgers),
        budget=sum(ledger.budget for ledger in ledgers),
    )

"""Which simulation comes next, training or held-out, and what became of the others."""

import hashlib
import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ogas_hpc.config.references import is_reference, split_reference
from ogas_hpc.coordinator.ledger import Event, Ledger, Reopen, Retry, Start
from ogas_hpc.coordinator.pace import Limiter
from ogas_hpc.coordinator.steering import Steering
from ogas_hpc.domain import (
    TRAINING,
    Array,
    Assignment,
    CampaignError,
    Counts,
    Problem,
    Proposal,
    SimulationRecord,
    State,
)
from ogas_hpc.domain.messages import Drop, Outcome
from ogas_hpc.samplers import Design, constraint
from ogas_hpc.store.directory import GENERATED, VALIDATION, CampaignDirectory
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.store.simulations import SimulationLog, read_log

log = logging.getLogger(__name__)

_HOPELESS = 20
"""Failures without one success, after which the solver is taken to be broken."""
_HELD_OUT_HASTE = 5
"""Held-out sets are complete once this share, inverted, of training has been handed out."""


@dataclass
class HeldOutSet:
    ledger: Ledger
    store: HeldOut
    unit: Callable[[int], Array] | None
    """The point of each simulation, once the points are known."""


class Agenda:
    def __init__(
        self,
        directory: CampaignDirectory,
        problem: Problem,
        steering: Steering,
        saved: State | None,
        step: int,
    ) -> None:
        self._directory, self._problem, self._steering = directory, problem, steering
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
        self.held_out: dict[str, HeldOutSet] = {}
        validation = campaign.validation
        if validation.simulations:
            design = Design(problem.space, validation.seed, "halton", constraint(campaign))
            self._open(VALIDATION, validation.simulations, design.unit)
        if validation.generated:
            self._open(GENERATED, validation.generated, None)

    @property
    def ledgers(self) -> list[Ledger]:
        return [self.training, *(held.ledger for held in self.held_out.values())]

    @property
    def complete(self) -> bool:
        return all(ledger.complete for ledger in self.ledgers)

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
            share = held.ledger.next_id / held.ledger.budget
            if held.unit and share < 1 and (share < lead or not may_train):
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
        self.slowest = max(self.slowest, record.seconds)
        if purpose == TRAINING:
            self.log.append(record)
        if record.state != "failed":
            return
        cause = f"{record.failure}: {record.detail}"
        log.warning("%s simulation %d failed (%s)", purpose, record.id, cause)
        if purpose == TRAINING:
            self._steering.avoid(record.unit)
        else:
            self.held_out[purpose].store.add_failure(record.id, record.unit, cause)
        total = counts(self.ledgers)
        if (not total.done and total.failed >= _HOPELESS) or (
            self.training.complete and not self.training.done
        ):
            raise CampaignError(
                f"no simulation succeeds; the last ended as {cause}",
                "fix the solver or narrow the space, then submit again",
                key="problem.solver",
            )

    def _open(self, name: str, count: int, unit: Callable[[int], Array] | None) -> None:
        store = HeldOut(self._directory.held_out(name))
        store.claim(self._fingerprint(name))
        ledger = Ledger(name, count, self._campaign.problem.max_attempts, *store.ended())
        self.held_out[name] = HeldOutSet(ledger, store, unit)

    def _fingerprint(self, name: str) -> State:
        """What must agree for two campaigns to share a held-out set."""
        settings, validation = self._campaign.problem, self._campaign.validation
        fingerprint = {
            "space": msgspec.json.encode(self._problem.space).decode(),
            "kind": settings.kind,
            "seed": validation.seed,
            "frames": validation.frames,
        }
        if not is_reference(settings.solver):
            fingerprint |= {"solver": settings.solver, "shape": str(self._problem.shape)}
        if name == VALIDATION and validation.directory:
            for key in ("solver", "constraint"):
                if is_reference(reference := getattr(settings, key) or ""):
                    file, function = split_reference(reference)
                    fingerprint[key] = f"{function} in {_digest(file)}"
        return fingerprint


def counts(ledgers: Collection[Ledger]) -> Counts:
    return Counts(
        done=sum(ledger.done for ledger in ledgers),
        failed=sum(ledger.failed for ledger in ledgers),
        running=sum(ledger.running for ledger in ledgers),
        budget=sum(ledger.budget for ledger in ledgers),
    )


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]

"""Which simulation comes next, training or held-out, and what became of the others."""

import logging
from collections.abc import Collection

from ogas_hpc.coordinator.archivist import Archivist
from ogas_hpc.coordinator.held_out import held_out_sets
from ogas_hpc.coordinator.ledger import Event, Ledger, Reopen, Retry, Start
from ogas_hpc.coordinator.mix import Mix
from ogas_hpc.coordinator.quota import MixedQuota, Quota
from ogas_hpc.coordinator.steering import Steering
from ogas_hpc.coordinator.streaks import SolverBroken
from ogas_hpc.domain import (
    TRAINING,
    Array,
    Assignment,
    Counts,
    Problem,
    Proposal,
    Scores,
    SimulationRecord,
    State,
)
from ogas_hpc.domain.levels import level_of
from ogas_hpc.domain.messages import Drop, Outcome, Progress
from ogas_hpc.store.directory import CALIBRATION, VALIDATION, CampaignDirectory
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
        self._directory, self._problem, self._steering = directory, problem, steering
        campaign = self._campaign = directory.campaign
        self.training = Ledger(TRAINING, campaign.budget.simulations, campaign.problem.max_attempts)
        self.log = SimulationLog(directory.simulation_log, saved["log"] if saved else 0)
        self.slowest: float = saved["slowest"] if saved else 0.0
        """Of the finest level's simulations."""
        if saved:
            self.training.restore(saved["ledger"])
        self.held_out = held_out_sets(directory, problem)
        lists = read_lists(directory.path, campaign.data.listed)
        steering.start_with(listed := lists.get(TRAINING, Listed()))
        for name, held in self.held_out.items():
            if name in lists:
                held.unit = lists[name].units.__getitem__
        homes = campaign.fidelity.pool_of_level
        self._finest = len(homes) - 1
        self._levels = {
            pool: [level for level, home in enumerate(homes) if home == pool] for pool in homes
        }
        self.quota = self._quota(listed, saved, step)
        self._last_failure: SimulationRecord
        kept = self.held_out.get(VALIDATION), self.held_out.get(CALIBRATION)
        self.archivist = Archivist(directory, problem, *kept) if campaign.data.archive else None

    @property
    def ledgers(self) -> list[Ledger]:
        return [self.training, *(held.ledger for held in self.held_out.values())]

    @property
    def complete(self) -> bool:
        return all(ledger.complete for ledger in self.ledgers)

    @property
    def outstanding(self) -> int:
        return sum(ledger.outstanding for ledger in self.ledgers)

    @property
    def demand(self) -> dict[str, int]:
        """For each pool of workers, how many simulations it may yet have to end."""
        held = sum(ledger.outstanding for ledger in self.ledgers[1:])
        return {
            pool: self.quota.outstanding(levels) + held * (self._finest in levels)
            for pool, levels in self._levels.items()
        }

    @property
    def step_limit(self) -> int:
        return self.quota.step_limit

    def level(self, unit: Array) -> int:
        return int(level_of(self._problem, unit)) if self._finest else 0

    def holds_back(self, progress: Progress) -> bool:
        """Whether training needs more simulations before its next step."""
        return progress.starving or progress.step >= self.step_limit

    def take(self, pool: str, step: int, *, starving: bool, shaped: bool) -> list[Assignment]:
        """Hand out one worker's batch, all of one level, or nothing while it must wait.

        Until the frames are `shaped`, there is no finest grid for a cheap level to be brought to.
        """
        among = [level for level in self._levels[pool] if shaped or level == self._finest]
        if not (among and (urgent := self._most_urgent(among, step, starving))):
            return []
        ledger, level = urgent
        assignments: list[Assignment] = []
        while len(assignments) < self._campaign.problem.batch:
            if retry := self._retry(ledger, [level]):
                assignments += self._apply(ledger, Retry(retry[0]))[0]
            elif self._has_more(ledger, level, step):
                assignments += self._apply(ledger, Start(self._proposal(ledger, level), step))[0]
            else:
                break
        return assignments

    def scored(self, scores: Scores) -> None:
        self.quota.observe(scores)
        self._steering.observe(scores)

    def cut_short(self, step: int) -> None:
        """Training is over: hand out no new training simulation."""
        self.quota.cut_short(step)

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
            **self.quota.state(),
        }

    def _quota(self, listed: Listed, saved: State | None, step: int) -> Quota:
        campaign, problem = self._campaign, self._problem
        if campaign.replay_only or not (problem.levels or campaign.budget.solver_time):
            return Quota(campaign, self.training, saved, step)
        records, replayed = read_log(self._directory.simulation_log), len(listed.rows)
        mix = Mix(campaign, problem, records, replayed, len(listed.units) - replayed)
        return MixedQuota(campaign, self.training, saved, step, problem, listed, mix)

    def _most_urgent(
        self, among: list[int], step: int, starving: bool
    ) -> tuple[Ledger, int] | None:
        for ledger in self.ledgers:
            if retry := self._retry(ledger, among):
                return ledger, retry[1]
        training, level = self.training, self.quota.next_level(among, step, starving)
        lead = _HELD_OUT_HASTE * (training.next_id - self.quota.limiter.slack) / training.budget
        for held in self.held_out.values() if self._finest in among else ():
            handed_out, budget = held.ledger.next_id, held.ledger.budget
            if held.unit and handed_out < budget and (handed_out < lead * budget or level is None):
                return held.ledger, self._finest
        return None if level is None else (training, level)

    def _retry(self, ledger: Ledger, among: list[int]) -> tuple[int, int] | None:
        """The simulation of these levels that has waited longest, and its level."""
        for simulation, unit in ledger.retries():
            if (level := self.level(unit)) in among:
                return simulation, level
        return None

    def _has_more(self, ledger: Ledger, level: int, step: int) -> bool:
        """The pace does not cut a batch short."""
        if ledger is self.training:
            return self.quota.next_level([level], step, starving=True) is not None
        return ledger.next_id < ledger.budget

    def _proposal(self, ledger: Ledger, level: int) -> Proposal:
        if ledger is self.training:
            return self._steering.proposal(ledger.next_id, level)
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
        accurate = self.level(record.unit) == self._finest
        if accurate and record.source != REPLAYED:
            self.slowest = max(self.slowest, record.seconds)
        if purpose == TRAINING:
            self.log.append(record)
            self.quota.note(record)
            if self.archivist:
                self.archivist.note(record, self.log.size)
        if record.state != "failed":
            return
        cause = f"{record.failure}: {record.detail}"
        log.warning("%s simulation %d failed (%s)", purpose, record.id, cause)
        if purpose != TRAINING:
            self.held_out[purpose].store.add_failure(record.id, record.unit, cause)
        elif accurate:  # Where a cheap run fails, an accurate one may not.
            self._steering.avoid(record.unit)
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

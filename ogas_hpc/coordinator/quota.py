"""Whether a new training simulation may start, and at which level. No I/O and no clock."""

from collections.abc import Collection
from dataclasses import replace

from ogas_hpc.config import Campaign
from ogas_hpc.coordinator.auto_mix import AutoMix
from ogas_hpc.coordinator.ledger import Ledger
from ogas_hpc.coordinator.mix import Mix
from ogas_hpc.coordinator.pace import Limiter
from ogas_hpc.domain import Problem, Scores, SimulationRecord, State
from ogas_hpc.domain.levels import level_of
from ogas_hpc.domain.progress import Spending
from ogas_hpc.store.lists import Listed


class Quota:
    """A fixed number of simulations, whose levels are not ours to choose."""

    def __init__(self, campaign: Campaign, ledger: Ledger, saved: State | None, step: int) -> None:
        self._campaign, self._ledger = campaign, ledger
        budget = campaign.budget
        self._budget: list[float] = [budget.simulations, budget.steps]
        self._budget += [budget.solver_time] if budget.solver_time else []
        start = (0, 0)
        if saved:
            same_budget = list(saved["budget"]) == self._budget
            start = tuple(saved["start"]) if same_budget else (self._ended, step)
        self.limiter = Limiter(budget.simulations, budget.steps, campaign.slack, start)

    @property
    def step_limit(self) -> int:
        return self.limiter.step_limit(self._ended)

    @property
    def spending(self) -> dict[str, Spending]:
        return {}

    def next_level(self, among: Collection[int], step: int, starving: bool) -> int | None:
        limit = self._ledger.budget if starving else self.limiter.simulation_limit(step)
        return max(among) if self._ledger.next_id < limit else None

    def outstanding(self, among: Collection[int]) -> int:
        """How many simulations of these levels may yet have to end."""
        return self._ledger.outstanding

    def note(self, record: SimulationRecord) -> None:
        pass

    def observe(self, scores: Scores) -> None:
        pass

    def cut_short(self, step: int) -> None:
        self._ledger.budget = self._ledger.next_id
        self._budget = [self._ledger.budget, step]
        self.limiter = Limiter(self._ledger.budget, step, self.limiter.slack)

    def state(self) -> State:
        return {"budget": self._budget, "start": list(self.limiter.start)}

    @property
    def _ended(self) -> int:
        return self._ledger.ended


class MixedQuota(Quota):
    """A budget divided among levels, or given in solver time. Listed points are not paced."""

    def __init__(
        self,
        campaign: Campaign,
        ledger: Ledger,
        saved: State | None,
        step: int,
        problem: Problem,
        listed: Listed,
        mix: Mix,
    ) -> None:
        self._problem, self._listed, self._mix = problem, listed, mix
        super().__init__(campaign, ledger, saved, step)
        self._auto: AutoMix | None = None
        if campaign.fidelity.mix == "auto":
            self._auto = AutoMix(len(mix.levels), (saved or {}).get("errors"))
        self._stopped, self._least_slack = False, 2 * campaign.in_flight
        self._plan()

    @property
    def step_limit(self) -> int:
        return self.limiter.step_limit(self._mix.earned)

    @property
    def spending(self) -> dict[str, Spending]:
        return self._mix.spending()

    def next_level(self, among: Collection[int], step: int, starving: bool) -> int | None:
        if self._stopped:
            return None
        if self._ledger.next_id < len(self._listed.rows):
            return max(among)  # Any worker can replay it.
        if self._ledger.next_id < len(self._listed.units):
            return finest if (finest := len(self._mix.levels) - 1) in among else None
        limit = self._mix.planned if starving else self.limiter.simulation_limit(step)
        return self._mix.next_level(among, limit)

    def outstanding(self, among: Collection[int]) -> int:
        levels = [self._mix.levels[level] for level in among]
        replays = super().outstanding(among) - (self._mix.planned - self._mix.ended)
        reserve = 0 if self._mix.sure or self._stopped else levels[0].at_once
        return sum(level.planned - level.ended for level in levels) + max(0, replays) + reserve

    def note(self, record: SimulationRecord) -> None:
        self._mix.note(record)
        if self._auto and record.state == "running":
            self._auto.unscored[record.id] = int(level_of(self._problem, record.unit))
        elif self._auto and record.state == "failed":
            self._auto.unscored.pop(record.id, None)
        if record.state != "running" and not self._stopped:
            self._plan()

    def observe(self, scores: Scores) -> None:
        if self._auto:
            self._auto.observe(scores)

    def cut_short(self, step: int) -> None:
        self._stopped = True
        self._mix.stop()
        super().cut_short(step)

    def state(self) -> State:
        return {**super().state(), "errors": self._auto.state() if self._auto else None}

    @property
    def _ended(self) -> int:
        return self._mix.ended

    def _plan(self) -> None:
        if self._auto:
            self._mix.shares = self._auto.shares
        self._mix.plan()
        self._ledger.budget = len(self._listed.rows) + (planned := self._mix.planned)
        slack = self._campaign.buffer.slack or max(planned // 20, self._least_slack)
        self.limiter = replace(self.limiter, simulations=planned, slack=slack)

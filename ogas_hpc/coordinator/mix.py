"""How many simulations each level gets, and when. No I/O and no clock.

It learns everything from the simulation log's records, so it needs no place in checkpoints.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Problem, SimulationRecord
from ogas_hpc.domain.levels import level_of
from ogas_hpc.domain.progress import Spending
from ogas_hpc.store.lists import REPLAYED

_EARLY = 0.5
"""The share of the steps by which scarce runs are all in, so that each is trained on for long."""
_THINNING = 10
"""Without a mix, a level has this many times the simulations of the next."""


@dataclass
class _Level:
    cores: int
    at_once: int
    due: float
    """The share of the steps by which its simulations have all ended."""
    least: int = 0
    planned: int = 0
    started: int = 0
    ended: int = 0
    failed: int = 0
    timed: int = 0
    seconds: float = 0.0

    @property
    def cost(self) -> float:
        """A run that fails is charged as a usual one."""
        return max(self.seconds / self.timed, 1e-6) if self.timed else 0.0

    @property
    def progress(self) -> float:
        return 1.0 if self.ended >= self.planned else self.due * self.ended / self.planned


class Mix:
    def __init__(
        self,
        campaign: Campaign,
        problem: Problem,
        records: Iterable[SimulationRecord] = (),
        replayed: int = 0,
        designed: int = 0,
    ) -> None:
        """An archive's simulations are free, and no part of the mix. A design's are accurate."""
        fidelity, pools, self._problem = campaign.fidelity, campaign.pools, problem
        self._time = campaign.budget.solver_time
        self._total = self._time or campaign.budget.simulations - replayed
        self.levels = [
            _Level(pools[pool].cpus, pools[pool].workers * campaign.problem.batch, _EARLY)
            for pool in fidelity.pool_of_level
        ]
        count = len(self.levels)
        usual = [1.0 if self._time else _THINNING**-level for level in range(count)]
        self.shares: Sequence[float] = fidelity.mix if isinstance(fidelity.mix, list) else usual
        if fidelity.method != "pretrain":
            next(each for each, share in self._shared() if share).due = 1.0
        self.levels[-1].least = designed
        self._open: set[int] = set()
        self._next_id = 0
        for record in records:
            self.note(record)
        self.plan()

    @property
    def planned(self) -> int:
        return sum(level.planned for level in self.levels)

    @property
    def ended(self) -> int:
        return sum(level.ended for level in self.levels)

    @property
    def sure(self) -> bool:
        """Whether every cost that the plan needs has been measured."""
        return not self._time or all(level.timed for level in self.levels if level.planned)

    @property
    def earned(self) -> int:
        """The simulations that count for the pace: as if all levels were as late as the latest."""
        return math.floor(self.planned * min(level.progress for level in self.levels))

    def note(self, record: SimulationRecord) -> None:
        if record.source == REPLAYED:
            return
        level = self.levels[level_of(self._problem, record.unit)]
        if record.state != "running":
            self._open.discard(record.id)
            level.ended += 1
            level.failed += record.state == "failed"
            level.timed += record.state == "done"
            level.seconds += record.seconds * level.cores
        elif record.id not in self._open:
            self._open.add(record.id)
            if record.id >= self._next_id:
                self._next_id, level.started = record.id + 1, level.started + 1
            else:  # Its frames were lost.
                level.ended -= 1

    def plan(self) -> None:
        """Divide what is left of the budget among the levels that are short of their share."""
        finest = self.levels[-1]
        for level, share in self._shared():
            # One run must succeed to show a level's cost, and the finest's to show the grid.
            probe = not level.timed and (level is finest or (self._time and share))
            level.planned = max(level.started, level.least, level.ended + 1 if probe else 0)
        if not self._time and self.planned > self._total:
            finest.planned = finest.started
        costs = [level.cost if self._time else 1.0 for level in self.levels]
        used = [level.planned * cost for level, cost in zip(self.levels, costs, strict=True)]
        scale, left = self._total / sum(self.shares), max(0, self._total - sum(used))
        lacks = [
            max(share * scale - spent, 1e-9) if share else 0
            for share, spent in zip(self.shares, used, strict=True)
        ]
        while lacks:  # What is too little for another run is left to the cheaper levels.
            part = lacks[-1] and left * lacks[-1] / sum(lacks)
            lacks.pop()
            if cost := costs[len(lacks)]:
                more = int(part / cost) if self._time else round(part)
                self.levels[len(lacks)].planned += more
                part = more * cost
            left -= part

    def foresee(self, seconds: Sequence[float]) -> list[int]:
        """Each level's simulations, if one takes this long."""
        for level, each in zip(self.levels, seconds, strict=True):
            level.timed, level.seconds = 1, each * level.cores
        self.levels[-1].least = 1
        self.plan()
        return [level.planned for level in self.levels]

    def stop(self) -> None:
        for level in self.levels:
            level.planned = level.started

    def next_level(self, among: Collection[int], limit: int) -> int | None:
        """The one that lags most, if any may start while the pace allows `limit` simulations."""
        allowed, lags = limit / max(self.planned, 1), []
        for number in among:
            level = self.levels[number]
            if level.started < level.planned:
                rate = level.due / level.planned
                if (level.started - level.at_once) * rate < allowed:
                    lags.append((level.started * rate, -number))
        return -min(lags)[1] if lags else None

    def spending(self) -> dict[str, Spending]:
        return {
            name: Spending(
                done=level.ended - level.failed,
                failed=level.failed,
                running=level.started - level.ended,
                budget=level.planned,
                seconds=level.seconds + level.failed * level.cost,
            )
            for name, level in zip(self._problem.levels or [""], self.levels, strict=True)
        }

    def _shared(self) -> Iterable[tuple[_Level, float]]:
        return zip(self.levels, self.shares, strict=True)

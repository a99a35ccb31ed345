"""Tells a solver or a node that has broken from points that fail. No I/O and no clock."""

import math
from collections import Counter
from collections.abc import Hashable

from ogas_hpc.domain import CampaignError, Counts, SimulationRecord

_BY_CHANCE = 1e-6
_SHORTEST_OVERALL, _SHORTEST_OF_A_WORKER = 20, 5


class SolverBroken(CampaignError):
    def __init__(self, last: SimulationRecord) -> None:
        *_, gist = last.detail.splitlines() or [""]
        cause = f"no simulation succeeds; the last ended as {last.failure}: {gist}"
        super().__init__(cause, "fix the solver, or submit a narrower space", key="problem.solver")
        self.tail = f"{last.log}\n{last.detail}".strip()


class Streaks:
    """A run of failures is suspect when the failure rate before it does not explain it."""

    def __init__(self, earlier: Counts) -> None:
        self._done, self._failed = earlier.done, earlier.failed
        self._overall = 0
        self._crashes: Counter[Hashable] = Counter()
        self._benched: set[Hashable] = set()

    def succeeded(self, worker: Hashable) -> None:
        self._done, self._failed, self._overall = self._done + 1, self._failed + self._overall, 0
        del self._crashes[worker]

    def failed(self, worker: Hashable, *, crashed: bool) -> None:
        self._overall += 1
        self._crashes[worker] += crashed
        if self._crashes[worker] >= self._suspect(_SHORTEST_OF_A_WORKER):
            self._benched.add(worker)

    def benched(self, worker: Hashable) -> bool:
        return worker in self._benched

    def trusts(self, worker: Hashable) -> bool:
        """Whether to give it work. Successes take longer than failures, so one may yet come."""
        return worker not in self._benched and self._overall < self._suspect(_SHORTEST_OVERALL)

    def _suspect(self, shortest: int) -> int:
        rate = (self._failed + 1) / (self._failed + self._done + 2)
        return max(shortest, math.ceil(math.log(_BY_CHANCE) / math.log(rate)))

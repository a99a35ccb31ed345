"""Which worker runs each attempt, and to which node it streams."""

import logging
from collections import Counter, OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from ogas_hpc.config import Campaign
from ogas_hpc.coordinator.agenda import Agenda, counts
from ogas_hpc.coordinator.crew import Crew
from ogas_hpc.coordinator.pace import Overrun
from ogas_hpc.coordinator.streaks import Streaks
from ogas_hpc.coordinator.transport_choice import TransportChoice
from ogas_hpc.domain import TRAINING, Assignment, Attempt
from ogas_hpc.domain.messages import Failed, Finished, Lost, Notice, Order, Outcome, Quit
from ogas_hpc.store.journal import Journal
from ogas_hpc.transport import Peer

log = logging.getLogger(__name__)

_TIMEOUT_FACTOR, _SHORTEST_TIMEOUT = 20, 3600


@dataclass
class _Worker:
    node: int
    pool: str
    attempts: set[Attempt] = field(default_factory=set)
    orders: int = 0
    notice: Notice | None = None


class Dispatcher:
    def __init__(self, campaign: Campaign, journal: Journal, agenda: Agenda, crew: Crew) -> None:
        self._campaign, self._journal, self._agenda, self._crew = campaign, journal, agenda, crew
        self.transport = TransportChoice(campaign, journal)
        self.workers: dict[Peer, _Worker] = {}
        self._idle = {pool: OrderedDict[Peer, None]() for pool in campaign.pools}
        self._sizes: Counter[str] = Counter()
        self._busy: Counter[str] = Counter()
        """Each pool's attempts."""
        self._untimed: OrderedDict[Peer, float] = OrderedDict()
        """When workers got orders with no time-out, for want of a simulation to go by."""
        self._streaks = Streaks(counts(agenda.ledgers))
        self.joined = 0
        self._slack, self._overrun = campaign.slack, Overrun(campaign.slack)
        self._placed = [
            dict.fromkeys(range(crew.nodes), 0) for _ in campaign.fidelity.pool_of_level
        ]
        """By level and node."""

    @property
    def short_staffed(self) -> bool:
        """Whether a pool has simulations to run, and no worker."""
        return any(count and not self._sizes[pool] for pool, count in self._agenda.demand.items())

    def join(self, peer: Peer, pool: str = "") -> None:
        if pool not in self._idle:  # Its job is from before a resume that changed the pools.
            peer.send(Quit())
            return
        self.workers[peer] = _Worker(self.joined % self._crew.nodes, pool)
        self._idle[pool][peer] = None
        self._sizes[pool] += 1
        self.joined += 1

    def warn(self, peer: Peer, notice: Notice) -> None:
        if worker := self.workers.get(peer):
            worker.notice = notice

    def leave(self, peer: Peer, reason: str, now: float) -> None:
        if not (worker := self.workers.get(peer)):
            return
        blameless = worker.notice is not None
        if worker.notice == "time limit" and worker.orders == 1:
            table = f"fidelity.levels.{worker.pool}.resources" if worker.pool else "cluster.solvers"
            blameless, reason = False, f"it outlasts a whole job; raise {table}.time"
        for attempt in list(worker.attempts):
            self.settle(peer, Lost(attempt, reason, "scheduler" if blameless else "worker"), now)
        self._remove(peer)

    def settle(self, peer: Peer, outcome: Outcome, now: float) -> None:
        worker = self.workers.get(peer)
        if not worker or outcome.attempt not in worker.attempts:
            return
        worker.attempts.remove(outcome.attempt)
        self._busy[worker.pool] -= 1
        if not worker.attempts:
            self._idle[worker.pool][peer] = None
            self._untimed.pop(peer, None)
        failures = counts(self._agenda.ledgers).failed
        for drop in self._agenda.settle(outcome):
            self._crew.tell("buffer", drop, worker.node)
        if counts(self._agenda.ledgers).failed > failures:
            crashed = isinstance(outcome, Failed) and outcome.failure == "crashed"
            self._streaks.failed(peer, crashed=crashed)
        if isinstance(outcome, Finished):
            self._streaks.succeeded(peer)
            self.transport.worked()
        elif isinstance(outcome, Lost):
            log.warning("lost %s: %s", outcome.attempt, outcome.detail)
            if outcome.cause == "transport":
                self.transport.broke(outcome.detail, now)

    def hand_out(self, now: float) -> None:
        if not self._crew.serving:
            return
        self._recall_untimed(now)
        for pool, demand in self._agenda.demand.items():
            idle = self._idle[pool]
            for spare in list(idle) if demand <= self._busy[pool] else ():
                spare.send(Quit())
                self._remove(spare)
            while peer := next(filter(self._streaks.trusts, idle), None):
                if not (assignments := self._take(pool, now)):
                    break
                self._order(peer, assignments, now)
            if not peer and idle and len(idle) == self._sizes[pool] and self._is_stuck(idle):
                raise self._agenda.hopeless()

    def _take(self, pool: str, now: float) -> list[Assignment]:
        progress, shaped = self._crew.progress, bool(self._journal.shape)
        take = partial(self._agenda.take, pool, progress.step, shaped=shaped)
        assignments = take(starving=False)
        # Ranks begin, and can say that they starve, only once a frame has shown its shape.
        starving = progress.starving or (self._agenda.training.failed and not shaped)
        may_overrun = starving and not assignments and self._overrun.allows(now)
        if may_overrun and (assignments := take(starving=True)):
            self._overrun.count(now)
        return assignments

    def _is_stuck(self, distrusted: Iterable[Peer]) -> bool:
        """Unless they are benched for good, a success in another pool may yet restore trust."""
        return all(map(self._streaks.benched, distrusted)) or not self._busy.total()

    def _remove(self, peer: Peer) -> None:
        pool = self.workers.pop(peer).pool
        del self._idle[pool][peer]
        self._sizes[pool] -= 1

    def _order(self, peer: Peer, assignments: list[Assignment], now: float) -> None:
        worker = self.workers[peer]
        del self._idle[worker.pool][peer]
        worker.attempts = {assignment.attempt for assignment in assignments}
        self._busy[worker.pool] += len(assignments)
        worker.orders += 1
        if assignments[0].attempt.purpose == TRAINING:
            self._place(worker, self._agenda.level(assignments[0].unit))
        address, journal = self._crew.addresses[worker.node], self._journal
        transport, timeout = self.transport.name, self._timeout()
        if not timeout:
            self._untimed[peer] = now
        peer.send(
            Order(assignments, address, journal.incarnation, transport, journal.shape, timeout)
        )

    def _recall_untimed(self, now: float) -> None:
        """Hang up on what may hang for ever. Its next attempt has a time-out."""
        while self._untimed and (timeout := self._timeout()):
            peer, since = next(iter(self._untimed.items()))
            if now - since <= timeout:
                return
            del self._untimed[peer]
            peer.close()

    def _place(self, worker: _Worker, level: int) -> None:
        """Keep the nodes about even. For plentiful runs a worker moves seldom, since MPI is slow
        to connect."""
        placed = self._placed[level]
        emptiest, fewest = min(placed.items(), key=lambda item: item[1])
        if placed[worker.node] - fewest > (self._slack if fewest and not level else 0):
            worker.node = emptiest
        placed[worker.node] += len(worker.attempts)

    def _timeout(self) -> float | None:
        slowest = self._agenda.slowest
        learned = max(_SHORTEST_TIMEOUT, _TIMEOUT_FACTOR * slowest) if slowest else None
        return self._campaign.problem.timeout or learned

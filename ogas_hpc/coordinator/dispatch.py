"""Which worker runs each attempt, and to which node it streams."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from ogas_hpc.config import Campaign
from ogas_hpc.coordinator.agenda import Agenda, counts
from ogas_hpc.coordinator.crew import Crew
from ogas_hpc.coordinator.streaks import Streaks
from ogas_hpc.coordinator.transport_choice import TransportChoice
from ogas_hpc.domain import TRAINING, Assignment, Attempt
from ogas_hpc.domain.messages import Failed, Finished, Lost, Notice, Order, Outcome, Quit
from ogas_hpc.store.journal import Journal
from ogas_hpc.transport import Peer

log = logging.getLogger(__name__)

_TIMEOUT_FACTOR, _SHORTEST_TIMEOUT = 20, 3600
_OVERRUN_SECONDS = 0.5


@dataclass
class _Worker:
    node: int
    attempts: set[Attempt] = field(default_factory=set)
    orders: int = 0
    notice: Notice | None = None


class Dispatcher:
    def __init__(self, campaign: Campaign, journal: Journal, agenda: Agenda, crew: Crew) -> None:
        self._campaign, self._journal, self._agenda, self._crew = campaign, journal, agenda, crew
        self.transport = TransportChoice(campaign, journal)
        self.workers: dict[Peer, _Worker] = {}
        self._idle: dict[Peer, None] = {}
        self._untimed: dict[Peer, float] = {}
        """When workers got orders with no time-out, for want of a simulation to go by."""
        self._streaks = Streaks(counts(agenda.ledgers))
        self.joined = 0
        self._overrun_until, self._overruns = 0.0, 0
        self._placed = Counter(dict.fromkeys(range(crew.nodes), 0))

    def join(self, peer: Peer) -> None:
        self.workers[peer] = _Worker(node=self.joined % self._crew.nodes)
        self._idle[peer] = None
        self.joined += 1

    def warn(self, peer: Peer, notice: Notice) -> None:
        if worker := self.workers.get(peer):
            worker.notice = notice

    def leave(self, peer: Peer, reason: str, now: float) -> None:
        if not (worker := self.workers.get(peer)):
            return
        blameless = worker.notice is not None
        if worker.notice == "time limit" and worker.orders == 1:
            blameless, reason = False, "it outlasts a whole job; raise cluster.solvers.time"
        for attempt in list(worker.attempts):
            self.settle(peer, Lost(attempt, reason, "scheduler" if blameless else "worker"), now)
        del self.workers[peer], self._idle[peer]

    def settle(self, peer: Peer, outcome: Outcome, now: float) -> None:
        worker = self.workers.get(peer)
        if not worker or outcome.attempt not in worker.attempts:
            return
        worker.attempts.remove(outcome.attempt)
        if not worker.attempts:
            self._idle[peer] = None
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
        if self._agenda.all_out:
            for spare in self._idle:
                spare.send(Quit())
                del self.workers[spare]
            self._idle.clear()
        progress = self._crew.progress
        # Ranks begin, and can say that they starve, only once a frame has shown its shape.
        starving = progress.starving or bool(
            self._agenda.training.failed and not self._journal.shape
        )
        while peer := next(filter(self._streaks.trusts, self._idle), None):
            assignments = self._agenda.take(progress.step, starving=False)
            if not assignments and starving and self._may_overrun(now):
                assignments = self._agenda.take(progress.step, starving=True)
            if not assignments:
                return
            self._order(peer, assignments, now)
        if self._idle and len(self._idle) == len(self.workers):
            raise self._agenda.hopeless()

    def _may_overrun(self, now: float) -> bool:
        """News that the trainer is fed comes late: quick solvers could use up the budget first."""
        if now >= self._overrun_until:
            self._overrun_until, self._overruns = now + _OVERRUN_SECONDS, 0
        self._overruns += 1
        return self._overruns <= self._campaign.slack

    def _order(self, peer: Peer, assignments: list[Assignment], now: float) -> None:
        del self._idle[peer]
        worker = self.workers[peer]
        worker.attempts = {assignment.attempt for assignment in assignments}
        worker.orders += 1
        if assignments[0].attempt.purpose == TRAINING:
            self._place(worker)
        address, journal = self._crew.addresses[worker.node], self._journal
        transport, timeout = self.transport.name, self._timeout()
        if not timeout:
            self._untimed[peer] = now
        peer.send(
            Order(assignments, address, journal.incarnation, transport, journal.shape, timeout)
        )

    def _recall_untimed(self, now: float) -> None:
        """Hang up on what may hang for ever. Its next attempt has a time-out."""
        if timeout := self._timeout():
            for peer in [peer for peer, since in self._untimed.items() if now - since > timeout]:
                del self._untimed[peer]
                peer.close()

    def _place(self, worker: _Worker) -> None:
        """Keep the nodes about level. A worker moves seldom, since MPI is slow to connect."""
        emptiest, fewest = min(self._placed.items(), key=lambda item: item[1])
        lead = self._placed[worker.node] - fewest
        if lead > (self._campaign.slack if fewest else 0):
            worker.node = emptiest
        self._placed[worker.node] += len(worker.attempts)

    def _timeout(self) -> float | None:
        slowest = self._agenda.slowest
        learned = max(_SHORTEST_TIMEOUT, _TIMEOUT_FACTOR * slowest) if slowest else None
        return self._campaign.problem.timeout or learned

"""Which worker runs each attempt, and to which node it streams."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from ogas_hpc.config import Campaign
from ogas_hpc.coordinator.agenda import Agenda
from ogas_hpc.coordinator.crew import Crew
from ogas_hpc.coordinator.transport_choice import TransportChoice
from ogas_hpc.domain import TRAINING, Attempt
from ogas_hpc.domain.messages import Finished, Lost, Order, Outcome, Quit
from ogas_hpc.store.journal import Journal
from ogas_hpc.transport import Peer

log = logging.getLogger(__name__)

_TIMEOUT_FACTOR, _SHORTEST_TIMEOUT = 20, 3600


@dataclass
class _Worker:
    node: int
    attempts: set[Attempt] = field(default_factory=set)


class Dispatcher:
    def __init__(self, campaign: Campaign, journal: Journal, agenda: Agenda, crew: Crew) -> None:
        self._campaign, self._journal, self._agenda, self._crew = campaign, journal, agenda, crew
        self.transport = TransportChoice(campaign, journal)
        self.workers: dict[Peer, _Worker] = {}
        self._idle: dict[Peer, None] = {}
        self._joined = 0
        self._placed = Counter(dict.fromkeys(range(crew.nodes), 0))

    def join(self, peer: Peer) -> None:
        self.workers[peer] = _Worker(node=self._joined % self._crew.nodes)
        self._idle[peer] = None
        self._joined += 1

    def leave(self, peer: Peer, reason: str, now: float, *, warned: bool = False) -> None:
        if worker := self.workers.get(peer):
            for attempt in list(worker.attempts):
                self.settle(peer, Lost(attempt, reason, "scheduler" if warned else "worker"), now)
            del self.workers[peer], self._idle[peer]

    def settle(self, peer: Peer, outcome: Outcome, now: float) -> None:
        worker = self.workers.get(peer)
        if not worker or outcome.attempt not in worker.attempts:
            return
        worker.attempts.remove(outcome.attempt)
        if not worker.attempts:
            self._idle[peer] = None
        for drop in self._agenda.settle(outcome):
            self._crew.tell("buffer", drop, worker.node)
        if isinstance(outcome, Finished):
            self.transport.worked()
        elif isinstance(outcome, Lost):
            log.warning("lost %s: %s", outcome.attempt, outcome.detail)
            if outcome.cause == "transport":
                self.transport.broke(outcome.detail, now)

    def hand_out(self) -> None:
        progress = self._crew.progress
        while self._idle and self._crew.serving:
            peer = next(iter(self._idle))
            if self._agenda.complete:
                peer.send(Quit())
                del self.workers[peer], self._idle[peer]
                continue
            assignments = self._agenda.take(progress.step, progress.starving)
            if not assignments:
                return
            del self._idle[peer]
            worker = self.workers[peer]
            worker.attempts = {assignment.attempt for assignment in assignments}
            if assignments[0].attempt.purpose == TRAINING:
                self._place(worker)
            address, journal = self._crew.addresses[worker.node], self._journal
            transport, timeout = self.transport.name, self._timeout()
            peer.send(
                Order(assignments, address, journal.incarnation, transport, journal.shape, timeout)
            )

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

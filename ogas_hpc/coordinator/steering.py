"""Where training points come from. The sampler is never waited for."""

import logging
from collections import defaultdict, deque

from msgspec.structs import replace

from ogas_hpc.background import Background
from ogas_hpc.config import Campaign
from ogas_hpc.domain import Array, CampaignError, Credentials, Problem, Proposal, Scores, State
from ogas_hpc.domain.levels import placed, point_of
from ogas_hpc.domain.messages import (
    Adopt,
    Avoid,
    Command,
    JoinTunnel,
    Propose,
    Proposed,
    Report,
    ReportState,
    Scored,
)
from ogas_hpc.samplers import Design, constraint
from ogas_hpc.store.lists import Listed
from ogas_hpc.transport import LinkClosed, Peer, TransportError, Tunnel

log = logging.getLogger(__name__)

_TUNNEL_TRIES = 3


class Steering:
    def __init__(
        self, campaign: Campaign, problem: Problem, credentials: Credentials, state: State | None
    ) -> None:
        self._cluster, self._credentials = campaign.cluster, credentials
        self._source = "sobol" if campaign.sampler.method == "sobol" else "uniform"
        self._problem = problem
        self._space, self._allowed = problem.space, constraint(campaign)
        self._design = Design(problem.space, campaign.seed, self._source, self._allowed)
        self._listed = Listed()
        self._reserve = max(32, 2 * campaign.in_flight)
        self._proposals: deque[Proposal] = deque()
        self._paired = campaign.fidelity.method in ("delta", "cokriging")
        self._twins: defaultdict[int, deque[Proposal]] = defaultdict(deque)
        """By level, points that the next finer one has run: a difference is clearest in a pair."""
        self._asked = False
        self.generation = -1
        self.state = state
        """The newest that the sampler has reported."""
        self.state_due = False
        self.sampler: Peer | None = None
        self.transport = ""
        """What carries scores and points."""
        self._tunnel: Tunnel | None = None
        self._tunnels_left = 0
        self._background = Background()

    def start_with(self, listed: Listed) -> None:
        """Only now can a design meet the constraint: users' code is not run at submission."""
        self._listed = listed
        for number, unit in enumerate(listed.units[len(listed.rows) :] if self._allowed else (), 1):
            if self._allowed and not self._allowed(point := self._space.point(unit)):
                cause = f"problem.constraint does not allow point {number}, {point}"
                raise CampaignError(cause, "remove it, then submit again", key="data.design")

    def proposal(self, simulation: int, level: int = 0) -> Proposal:
        """A listed point has its level already."""
        if listed := self._listed.proposal(simulation):
            return listed
        if self._twins[level]:
            chosen = self._twins[level].popleft()
        elif self._proposals:
            chosen = self._proposals.popleft()
        else:
            chosen = Proposal(self._design.unit(simulation), self._source)
        if self._paired and level > 0:
            self._twins[level - 1].append(chosen)
        return Proposal(placed(self._problem, chosen.unit, level), chosen.source)

    def join(self, sampler: Peer, step: int) -> None:
        if self.sampler:
            self.sampler.close()
            self.leave(self.sampler)
        self.sampler, self.transport, self._tunnels_left = sampler, "socket", _TUNNEL_TRIES
        sampler.send(Adopt(self.state, step))

    def leave(self, sampler: Peer) -> None:
        if sampler is self.sampler:
            self._close_tunnel()
            self.sampler, self.state_due, self.transport = None, False, ""

    def send(self, message: Command) -> None:
        if self._tunnel and self.transport == "mpi":
            self._tunnel.send(message)
        elif self.sampler:
            self.sampler.send(message)

    def avoid(self, unit: Array) -> None:
        self.send(Avoid(point_of(self._problem, unit[None])))

    def observe(self, scores: Scores) -> None:
        self.send(Scored(replace(scores, units=point_of(self._problem, scores.units).copy())))

    def ask_for_state(self) -> None:
        if self.sampler:
            self.sampler.send(ReportState())
            self.state_due = True

    def take(self, proposed: Proposed) -> None:
        if proposed.generation != self.generation:
            self._proposals.clear()
        self.generation, self._asked = proposed.generation, False
        self._proposals.extend(proposed.proposals)

    def tick(self, use_mpi: bool) -> None:
        wants_tunnel = use_mpi and self.sampler and not self._tunnel and self._tunnels_left
        if self._background.settle() and wants_tunnel:
            self._tunnels_left -= 1
            self._background.run(self._offer_tunnel, self._invite)
        self._read_tunnel()
        if self.sampler and not self._asked and len(self._proposals) <= self._reserve // 2:
            self._asked = True
            self.send(Propose(self._reserve))

    def _offer_tunnel(self) -> Tunnel | None:
        try:
            return Tunnel.offer(self._credentials, Report, self._cluster)
        except TransportError as error:
            log.warning("no MPI link to the sampler: %s", error)
            return None

    def _invite(self, tunnel: Tunnel | None) -> None:
        self._tunnel = tunnel
        if tunnel and self.sampler:
            self.sampler.send(JoinTunnel(tunnel.ticket))
        else:
            self._close_tunnel()

    def _read_tunnel(self) -> None:
        try:
            while self._tunnel and (message := self._tunnel.receive(0)):
                self.transport = "mpi"
                if isinstance(message, Proposed):
                    self.take(message)
        except LinkClosed as error:
            log.warning("the MPI link to the sampler broke: %s", error)
            self._close_tunnel()

    def _close_tunnel(self) -> None:
        if self._tunnel:
            self._background.run(self._tunnel.close)
        self._tunnel, self.transport, self._asked = None, "socket", False

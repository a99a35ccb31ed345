"""Where training points come from. The sampler is never waited for."""

from collections import defaultdict, deque

from msgspec.structs import replace

from ogas_hpc.config import Campaign
from ogas_hpc.coordinator.sampler_link import SamplerLink
from ogas_hpc.domain import Array, CampaignError, Problem, Proposal, Scores
from ogas_hpc.domain.levels import placed, point_of
from ogas_hpc.domain.messages import Avoid, Propose, Proposed, Scored
from ogas_hpc.samplers import Design, constraint
from ogas_hpc.store.lists import Listed


class Steering:
    def __init__(self, campaign: Campaign, problem: Problem, sampler: SamplerLink) -> None:
        self.sampler = sampler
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
        self._asked: int | None = None
        """The line on which points have been asked for, until they come."""
        self.generation = -1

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

    def avoid(self, unit: Array) -> None:
        self.sampler.send(Avoid(point_of(self._problem, unit[None])))

    def observe(self, scores: Scores) -> None:
        units = point_of(self._problem, scores.units).copy()
        self.sampler.send(Scored(replace(scores, units=units)))

    def take(self, proposed: Proposed) -> None:
        if proposed.generation != self.generation:
            self._proposals.clear()
        self.generation, self._asked = proposed.generation, None
        self._proposals.extend(proposed.proposals)

    def tick(self, use_mpi: bool) -> None:
        sampler = self.sampler
        for proposed in sampler.tick(use_mpi):
            self.take(proposed)
        running_out = len(self._proposals) <= self._reserve // 2
        if sampler.peer and running_out and self._asked != sampler.lines:
            self._asked = sampler.lines
            sampler.send(Propose(self._reserve))

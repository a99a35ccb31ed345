"""A user's own sampler, checked before its points reach a solver."""

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.config.references import import_reference
from ogas_hpc.domain import Array, CampaignError, Problem, Proposal, Scores, State, encode
from ogas_hpc.samplers.designs import constraint, draw_uniform, stream
from ogas_hpc.samplers.history import usable
from ogas_hpc.samplers.interface import UNIFORM, Disagreement, Sampler

METHODS = ("propose", "observe", "avoid", "learn", "state", "restore")


class Custom(Sampler):
    def __init__(
        self, campaign: Campaign, problem: Problem, disagreement: Disagreement, device: str
    ) -> None:
        self._reference, self._seed = campaign.sampler.method, campaign.seed
        self._space, self._allowed = problem.space, constraint(campaign)
        self._step = self._streams = 0
        build = import_reference(self._reference)
        self._sampler: Sampler = build(campaign, problem, disagreement, device)
        if missing := [n for n in (*METHODS, "generation") if not hasattr(self._sampler, n)]:
            raise self._error(
                f"returned a {type(self._sampler).__name__}, which lacks {', '.join(missing)}",
                "return an instance of a subclass of ogas_hpc.samplers.Sampler",
            )

    @property
    def generation(self) -> int:  # type: ignore[override]
        return int(self._sampler.generation)

    def propose(self, count: int) -> list[Proposal]:
        """Uniform points stand in for those that are missing or that break the constraint."""
        given = self._sampler.propose(count)
        proposals = [self._checked(one) for one in (given if np.iterable(given) else [given])]
        if self._allowed:
            proposals = [p for p in proposals if self._allowed(self._space.point(p.unit))]
        self._streams += 1
        rng = stream(self._seed, "stand-ins", self._step, self._streams)
        while len(proposals) < count:
            proposals.append(Proposal(draw_uniform(self._space, self._allowed, rng), UNIFORM))
        return proposals[:count]

    def observe(self, scores: Scores) -> None:
        self._step, kept = int(scores.step), usable(scores.values)
        if kept.any():
            columns = (scores.simulations, scores.units, scores.values)
            self._sampler.observe(Scores(scores.step, *(column[kept] for column in columns)))

    def avoid(self, units: Array) -> None:
        self._sampler.avoid(units)

    def learn(self) -> bool:
        return bool(self._sampler.learn())

    def state(self) -> State:
        state = self._sampler.state()
        try:
            encode(state)
        except (TypeError, OverflowError) as error:
            raise self._error(
                f"has a state that cannot be saved: {error}",
                "make state() return NumPy arrays, text and numbers of up to 64 bits, "
                "in dicts and lists",
            ) from error
        return {"counters": [self._step, self._streams], "custom": state}

    def restore(self, state: State) -> None:
        self._step, self._streams = state["counters"]
        self._sampler.restore(state["custom"])

    def _checked(self, proposal: object) -> Proposal:
        dimensions = self._space.dimensions
        if isinstance(proposal, Proposal) and np.asarray(proposal.unit).dtype.kind in "iuf":
            unit = np.array(proposal.unit, dtype=float)
            if unit.shape == (dimensions,) and ((unit >= 0) & (unit <= 1)).all():
                return Proposal(unit, str(proposal.source))
        raise self._error(
            f"proposed {proposal!r}",
            f"return a list of Proposal(unit, source), each unit {dimensions} numbers from 0 to 1; "
            "problem.space.unit(point) converts a named point",
        )

    def _error(self, cause: str, fix: str) -> CampaignError:
        return CampaignError(f"{self._reference} {cause}", fix, key="sampler.method")

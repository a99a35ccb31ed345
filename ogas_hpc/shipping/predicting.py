"""Predictions at many points, a few at a time."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import count
from typing import Any

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError, Point, Space
from ogas_hpc.shipping import parameters
from ogas_hpc.shipping.cases import Case
from ogas_hpc.shipping.outputs import FIELDS, Heading, Piece
from ogas_hpc.solvers import load_solver
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.bands import Wish
from ogas_hpc.uncertainty import BandWarning

_PIECE_VALUES = 2**22


class Predictor:
    def __init__(self, surrogate: Surrogate, space: Space, wish: Wish) -> None:
        """`space` has the parameters that the points give."""
        self._surrogate, self._space, self._wish = surrogate, space, wish
        self.caveats: dict[str, None] = {}
        self.unguaranteed = 0

    def heading(self, rows: int | None) -> Heading:
        surrogate = self._surrogate
        about = self._wish._asdict() | {
            "step": surrogate.step,
            "parameters": parameters.described(self._space),
            "fields": surrogate.problem.channels,
            "units": surrogate.problem.units,
            "quantities": surrogate.quantities.names,
        }
        return Heading(surrogate.problem, about, rows)

    def pieces(
        self, points: Sequence[Point], case: Case | Callable[[int, Point], Case]
    ) -> Iterator[Piece]:
        """All from one case, or each from its own."""
        first, size = 0, 1
        while some := points[first : first + size]:
            cases = [case] if isinstance(case, Case) else [*map(case, count(first), some)]
            states = [each.state for each in cases]
            lone = len(states) == 1 or states[0] is None
            arrays = self._arrays(some, states[0] if lone else states, cases[0].mesh)
            yield Piece(first, some, cases[0], arrays)
            first += size
            if isinstance(case, Case) or not cases[0].mesh:
                size = min(1024, max(1, _PIECE_VALUES // math.prod(arrays["mean"].shape[1:])))

    def _arrays(self, points: Sequence[Point], state: Any, mesh: Any) -> dict[str, Any]:
        surrogate = self._surrogate
        with warnings.catch_warnings(action="ignore", category=BandWarning):
            prediction = surrogate.answer(surrogate.request(list(points), state, mesh), self._wish)
        found = {name: getattr(prediction, name) for name in (*FIELDS, "guaranteed")}
        if self._space.parameters:
            found["parameters"] = parameters.numbers(self._space, points)
        try:
            if surrogate.quantities:
                found["quantities"] = np.stack(list(prediction.quantities.values()), -1)
        except CampaignError as error:  # The fields can do with less of a mesh.
            self.caveats[f"no quantities: {error.cause}; {error.fix}"] = None
        self.caveats |= dict.fromkeys(filter(None, prediction.caveat.split(". ")))
        if prediction.guaranteed is not None:
            self.unguaranteed += int(np.count_nonzero(~np.asarray(prediction.guaranteed)))
        return {name: rows for name, rows in found.items() if rows is not None}


def solvers_start(campaign: Campaign, surrogate: Surrogate) -> Callable[[int, Point], Case]:
    """Start as the held-out simulations did: from the solver's first frame at the point."""
    try:
        solve = load_solver(campaign, held_out=True)
    except FileNotFoundError as error:
        cause = f"the first frame comes from the solver, and {error.filename} is not there"
        raise CampaignError(cause, "give a state with --input") from error

    def case(_row: int, point: Point) -> Case:
        with closing(solve([point])) as steps:
            return Case.of(next(steps)[0], surrogate.problem)

    return case

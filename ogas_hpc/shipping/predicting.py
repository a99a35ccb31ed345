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
from ogas_hpc.shipping.outputs import FIELDS, Heading, Piece, rows_together
from ogas_hpc.solvers import load_solver
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.bands import Wish
from ogas_hpc.surrogates.inputs import Request
from ogas_hpc.uncertainty import BandWarning


class Predictor:
    def __init__(self, surrogate: Surrogate, space: Space, wish: Wish) -> None:
        """`space` has the parameters that the points give."""
        self._surrogate, self._space, self._wish = surrogate, space, wish
        self.caveats: dict[str, None] = {}
        self.unmeasured: dict[str, CampaignError] = {}
        """Why a quantity is NaN. The fields can do with less of a mesh, and need no user's file."""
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
        while some := points[first : first + size - first % size]:
            cases = [case] if isinstance(case, Case) else [*map(case, count(first), some)]
            request = self._request(some, cases)
            yield Piece(first, some, cases[0], self._arrays(request))
            first += len(some)
            if isinstance(case, Case) or not cases[0].mesh:
                size = rows_together(math.prod(request.shape) * (self._wish.steps or 1))

    def _request(self, points: Sequence[Point], cases: list[Case]) -> Request:
        states, first = [each.state for each in cases], cases[0]
        lone = len(cases) == 1 or first.state is None
        try:
            return self._surrogate.request(list(points), states[0] if lone else states, first.mesh)
        except CampaignError as error:
            for point, case in () if lone else zip(points, cases, strict=True):
                self._request([point], [case])  # Finds the file at fault.
            error.file = first.file
            raise

    def _arrays(self, request: Request) -> dict[str, Any]:
        with warnings.catch_warnings(action="ignore", category=BandWarning):
            prediction = self._surrogate.answer(request, self._wish)
        found = {name: getattr(prediction, name) for name in (*FIELDS, "guaranteed")}
        if self._space.parameters:
            found["parameters"] = parameters.numbers(self._space, request.points)
        if names := list(prediction.quantities):
            times = [self._wish.steps] if self._wish.steps else []
            found["quantities"] = np.full((len(request.points), *times, len(names)), np.nan)
        for column, name in enumerate(names):
            try:
                found["quantities"][..., column] = prediction.quantities[name]
            except CampaignError as error:
                self.unmeasured[name] = error
        self.caveats |= dict.fromkeys(prediction.caveats)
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

    def case(row: int, point: Point) -> Case:
        try:
            with closing(solve([point])) as steps:
                return Case.of(next(steps)[0], surrogate.problem)
        except CampaignError:
            raise
        except Exception as error:  # A user's solver may fail in any way.
            cause = f"the solver gave no first frame for point {row}: {error!r}"
            raise CampaignError(cause, "correct the point, or give a state with --input") from error

    return case

"""The solver of each level. Coarser grids are interpolated to the finest."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.config.checks import broken_references
from ogas_hpc.config.levels import at_level
from ogas_hpc.domain import TRAINING, Array, Assignment, CampaignError, Problem, Shape
from ogas_hpc.domain.frame import Frame
from ogas_hpc.domain.levels import level_of
from ogas_hpc.pdes.suite import look_up
from ogas_hpc.solvers.campaigns import Solver, check_solver, describe, is_users, load_solver
from ogas_hpc.solvers.errors import malformed
from ogas_hpc.solvers.replay import Steps


class Levels:
    """A campaign without levels has one."""

    def __init__(self, campaign: Campaign, problem: Problem, scratch: Path | None, pool: str):
        self._campaign, self._problem, self._scratch = campaign, problem, scratch
        self._solver = cache(self._load)
        # Now, so that loading is no part of a level's cost.
        for level, home in enumerate(campaign.fidelity.pool_of_level):
            if home == pool and not campaign.replay_only:
                self._solver(level, False)
        if problem.levels:
            _interpolation(2, 3, periodic=False, centred=False)

    def solver(self, assignment: Assignment, shape: Shape | None) -> Solver:
        """`shape` is the campaign's. No cheap level runs before it is known."""
        level = int(level_of(self._problem, assignment.unit))
        solve = self._solver(level, assignment.attempt.purpose != TRAINING)
        if level + 1 >= len(self._problem.levels) or not shape or len(shape) == 1:
            return solve
        centred = self._problem.centred
        refine = partial(refined, shape=shape, periodic=self._problem.periodic, centred=centred)
        return lambda points: _mapped(refine, solve(points))

    def _load(self, level: int, held_out: bool) -> Solver:
        own = at_level(self._campaign, level)
        device = "cuda" if own.cluster.solvers.gpus else "cpu"
        return load_solver(own, held_out=held_out, device=device, scratch=self._scratch)


def check_levels(campaign: Campaign) -> None:
    """`check_solver` for every level."""
    if campaign.replay_only or not campaign.fidelity.levels:
        return check_solver(campaign)
    for level, name in enumerate(campaign.fidelity.levels):
        own = at_level(campaign, level)
        try:
            for fault in broken_references(own):
                raise fault
            if is_users(own):
                describe(own)
            else:
                points = look_up(own.problem.solver).points
                if points(own.problem.grid) > points(campaign.problem.grid):
                    raise CampaignError("its grid is finer than problem.grid", _CHEAPEST_FIRST)
            check_solver(own)
        except CampaignError as error:
            error.key = f"fidelity.levels.{name}"
            raise
    return None


_CHEAPEST_FIRST = "list the levels from the cheapest to the finest"


def refined(frame: Frame, shape: Shape, periodic: bool, centred: bool) -> Frame:
    values = np.asarray(frame.values)
    if values.ndim != len(shape):
        return frame  # It is refused later, for its shape.
    for axis, (own, wanted) in enumerate(zip(values.shape[1:], shape[1:], strict=True), 1):
        if own > wanted:
            cause = f"a cheap level's grid is {values.shape[1:]}, and the last level's {shape[1:]}"
            raise malformed(cause, _CHEAPEST_FIRST)
        if own < wanted:
            matrix = _interpolation(own, wanted, periodic=periodic, centred=centred)
            values = np.moveaxis(np.moveaxis(values, axis, -1) @ matrix.T, -1, axis)
    return replace(frame, values=values)


def _mapped(change: Callable[[Frame], Frame], steps: Steps) -> Steps:
    frames: Sequence[Frame]
    with closing(steps):
        for frames in steps:
            yield [change(frame) for frame in frames]


@cache
def _interpolation(own: int, wanted: int, *, periodic: bool, centred: bool) -> Array:
    """The matrix of a cubic spline from `own` points along an axis to `wanted`."""
    from scipy.interpolate import CubicSpline

    def places(count: int) -> Array:
        return (np.arange(count) + 0.5 * centred) / (count - (not periodic and not centred))

    if own == 1:
        return np.ones((wanted, 1), np.float32)
    nodes, values = places(own), np.eye(own)
    if periodic:
        nodes, values = np.append(nodes, nodes[0] + 1), np.vstack([values, values[:1]])
    spline = CubicSpline(nodes, values, bc_type="periodic" if periodic else "not-a-knot")
    return np.asarray(spline(places(wanted)), np.float32)

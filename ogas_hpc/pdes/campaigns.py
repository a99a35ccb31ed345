"""A campaign's solver, built-in or a user's, behind one interface."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.config.references import import_reference, is_reference
from ogas_hpc.domain import Array, CampaignError, Point, Problem, Space
from ogas_hpc.pdes.solver import make
from ogas_hpc.pdes.suite import SUITE


def describe(campaign: Campaign) -> Problem:
    settings = campaign.problem
    if is_reference(settings.solver):
        parameters = campaign.parameters
        return Problem(
            name=settings.solver.rpartition("/")[2],
            space=Space(parameters),
            conditioning=tuple(
                parameters if settings.conditioning is None else settings.conditioning
            ),
            kind=settings.kind,
            periodic=settings.periodic,
        )
    if settings.solver not in SUITE:
        raise CampaignError("unknown solver", f"use {', '.join(SUITE)}", key="problem.solver")
    built_in = SUITE[settings.solver]
    grid = settings.grid or built_in.grid
    return Problem(
        name=settings.solver,
        space=Space(built_in.parameters(grid)),
        conditioning=(built_in.coefficient,) if built_in.coefficient else (),
        periodic=True,
        shape=(len(built_in.pde.fields), *[grid] * built_in.pde.dimensions),
        fields=built_in.pde.fields,
        frames=settings.frames or built_in.frames,
    )


def load_solver(
    campaign: Campaign, *, held_out: bool, device: str = "cpu"
) -> Callable[[Sequence[Point]], Iterator[Any]]:
    settings = campaign.problem
    if is_reference(settings.solver):
        simulate = import_reference(settings.solver)
        return lambda points: ([frame] for frame in simulate(points[0]))
    solver = make(settings.solver, settings.grid, device)
    if held_out:
        frames = campaign.validation.frames or solver.problem.held_out_frames
    else:
        frames = settings.frames or solver.problem.frames
    return lambda points: solver.simulate(points, frames)


def first_frames(campaign: Campaign, points: Sequence[Point]) -> Array:
    settings = campaign.problem
    if is_reference(settings.solver):
        simulate = import_reference(settings.solver)
        return np.array([next(iter(simulate(point))) for point in points], np.float32)
    solver = make(settings.solver, settings.grid)
    return np.stack([solver.initial(point) for point in points])

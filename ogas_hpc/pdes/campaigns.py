"""A campaign's solver, built-in or a user's, behind one interface."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from ogas_hpc.config import Campaign
from ogas_hpc.config.base import suggest
from ogas_hpc.config.references import import_reference, is_reference, split_reference
from ogas_hpc.domain import Array, CampaignError, Parameter, Point, Problem, Real, Space
from ogas_hpc.pdes.solver import make, one_blas_thread
from ogas_hpc.pdes.suite import look_up


def describe(campaign: Campaign) -> Problem:
    """Check the campaign's problem and return its record. No user's code is run."""
    settings = campaign.problem
    problem = _users(campaign) if is_reference(settings.solver) else _built_in(campaign)
    if settings.conditioning is None:
        return problem
    for name in settings.conditioning:
        _require_known(name, problem.space.parameters, "problem.conditioning")
    return replace(problem, conditioning=tuple(dict.fromkeys(settings.conditioning)))


def load_solver(
    campaign: Campaign, *, held_out: bool, device: str = "cpu"
) -> Callable[[Sequence[Point]], Iterator[Any]]:
    """Return a function of points that yields, for each saved time, one frame per point."""
    settings = campaign.problem
    if is_reference(settings.solver):
        simulate = import_reference(settings.solver)
        return lambda points: ([frame] for frame in _users_frames(campaign, simulate, *points))
    one_blas_thread()
    solver = make(settings.solver, settings.grid, device, campaign.cluster.solvers.cpus)
    if held_out:
        frames = campaign.validation.frames or solver.problem.held_out_frames
    else:
        frames = settings.frames or solver.problem.frames
    return lambda points: solver.simulate(points, frames)


def first_frames(campaign: Campaign, points: Sequence[Point]) -> Array:
    """Cheap starting states: a user's first frames, or a built-in's before their warm-up."""
    settings = campaign.problem
    if is_reference(settings.solver):
        simulate = import_reference(settings.solver)
        runs = (iter(_users_frames(campaign, simulate, point)) for point in points)
        # Each is copied at once, since a solver may use one array for all its runs.
        return np.stack([np.array(next(run), np.float32) for run in runs])
    solver = make(settings.solver, settings.grid)
    return np.stack([solver.initial(point) for point in points])


def _users_frames(
    campaign: Campaign, simulate: Callable[[Point], Any], point: Point
) -> Iterable[Any]:
    frames: Iterable[Any] | None = simulate(point)
    if frames is None:
        raise TypeError("the solver returned None; `yield` each frame, of shape (channels, *grid)")
    if campaign.problem.kind == "steady" and hasattr(frames, "__array__"):
        return [frames]
    return frames


def _users(campaign: Campaign) -> Problem:
    settings = campaign.problem
    for key, given in {
        "problem.grid": settings.grid,
        "problem.frames": settings.frames,
        "problem.batch": settings.batch > 1,
        "validation.frames": campaign.validation.frames,
    }.items():
        if given:
            cause = "it is for built-in solvers; yours takes one point and decides what it yields"
            raise CampaignError(cause, "leave it out", key=key)
    if not campaign.parameters:
        raise CampaignError(
            "your solver has no parameters to vary",
            "add a [space] table, with lines such as viscosity = [0.003, 0.008]",
            key="space",
        )
    file, function = split_reference(settings.solver)
    return Problem(
        name=f"{file.name}:{function}",
        space=Space(campaign.parameters),
        conditioning=tuple(campaign.parameters),
        kind=settings.kind,
        periodic=settings.periodic,
    )


def _built_in(campaign: Campaign) -> Problem:
    settings = campaign.problem
    built_in = look_up(settings.solver)
    points = built_in.points(settings.grid)
    if settings.kind == "steady":
        raise CampaignError(f"{settings.solver} is transient", "leave it out", key="problem.kind")
    frames = settings.frames or built_in.frames
    if frames < campaign.window:
        raise CampaignError(
            f"a training sample spans {campaign.window} frames, and a simulation has {frames}",
            f"raise it to {campaign.window}, or lower training.unroll",
            key="problem.frames",
        )
    if campaign.validation.frames == 1:
        cause = "one frame holds no step to predict"
        raise CampaignError(cause, "raise it to 2 or more", key="validation.frames")
    parameters = built_in.parameters(points)
    for name, given in campaign.parameters.items():
        _require_known(name, parameters, f"space.{name}")
        parameters[name] = _narrowed(name, parameters[name], given, points)
    return Problem(
        name=settings.solver,
        space=Space(parameters),
        conditioning=(built_in.coefficient.name,) if built_in.coefficient else (),
        periodic=True,
        shape=built_in.shape(points),
        fields=built_in.pde.fields,
        frames=frames,
    )


def _narrowed(name: str, own: Parameter, given: Parameter, points: int) -> Real:
    assert isinstance(own, Real)
    span = f"[{own.low:g}, {own.high:g}]"
    if not isinstance(given, Real) or given.size not in (None, own.size):
        cause = "a built-in parameter can be narrowed, but its kind and size are fixed"
        raise CampaignError(cause, f"write a range within {span}", key=f"space.{name}")
    # The slack lets the range that we print, with 2π rounded, be written back.
    if given.low < own.low or given.high > own.high * (1 + 1e-5):
        raise CampaignError(
            f"[{given.low:g}, {given.high:g}] leaves its range on a grid of {points}, {span}",
            "write a range within that; a coefficient's range depends on problem.grid",
            key=f"space.{name}",
        )
    return replace(given, size=own.size)


def _require_known(name: str, known: Iterable[str], key: str) -> None:
    if name not in known:
        raise CampaignError(f'the problem has no parameter "{name}"', suggest(name, known), key=key)

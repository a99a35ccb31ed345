"""A built-in problem, as a campaign's settings shape it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from ogas_hpc.config import Campaign
from ogas_hpc.config.base import suggest
from ogas_hpc.domain import CampaignError, Parameter, Point, Problem, Real, Space
from ogas_hpc.pdes.solver import make, one_blas_thread
from ogas_hpc.pdes.suite import look_up


def load_built_in(
    campaign: Campaign, *, held_out: bool, device: str = "cpu"
) -> Callable[[Sequence[Point]], Iterator[Any]]:
    """Return a function of points that yields, for each saved time, one frame per point."""
    settings = campaign.problem
    one_blas_thread()
    solver = make(settings.solver, settings.grid, device, campaign.cluster.solvers.cpus)
    if held_out:
        frames = campaign.validation.frames or solver.problem.held_out_frames
    else:
        frames = settings.frames or solver.problem.frames
    return lambda points: solver.simulate(points, frames)


def describe_built_in(campaign: Campaign) -> Problem:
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
        require_known(name, parameters, f"space.{name}")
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


def require_known(name: str, known: Iterable[str], key: str) -> None:
    if name not in known:
        raise CampaignError(f'the problem has no parameter "{name}"', suggest(name, known), key=key)

"""Checks on what users pass to a surrogate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from ogas_hpc.domain import Array, CampaignError, Choice, Parameter, Problem, Real, Shape
from ogas_hpc.domain.frame import Frame
from ogas_hpc.surrogates.cloud import Cloud
from ogas_hpc.surrogates.mesh_inputs import MeshArguments, checked_mesh
from ogas_hpc.surrogates.meshes import OnMesh

Points: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]
States: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
"""One frame or a batch of them: arrays, or named fields."""


@dataclass(frozen=True, eq=False)
class Request:
    """A row of `units`, and of any `states`, for each prediction."""

    units: Array
    states: Array | None
    clouds: list[Cloud]
    shape: Shape
    """Of one predicted frame. On a mesh, it has the last of the cloud's points."""
    batched: bool
    points: Sequence[Mapping[str, Any]] = ()
    """As the user gave them."""

    @property
    def cloud(self) -> Cloud | None:
        return self.clouds[0] if self.clouds else None


def checked_request(
    problem: Problem,
    on_mesh: OnMesh | None,
    point: Points,
    state: States | None,
    mesh: MeshArguments,
) -> Request:
    assert problem.shape is not None
    many = isinstance(point, list | tuple)
    if many and not point:
        raise CampaignError("the list of points is empty", "give at least one point")
    given: Any = point if many else [point]
    units = _checked_units(problem, given)
    cloud, points = checked_mesh(problem, on_mesh, state, mesh)
    shape = problem.shape if cloud is None else (*problem.shape, points)
    states = _checked_states(problem, shape, state)
    counts = {len(units)} if many else set()
    if states is not None and states.ndim > len(shape):
        counts.add(len(states))
    if len(counts) > 1:
        raise CampaignError(
            f"there are {len(units)} points and {len(np.asarray(states))} states",
            "give as many of each, or one point, or one state",
        )
    count = max(counts, default=1)
    units = np.broadcast_to(units, (count, units.shape[-1]))
    states = None if states is None else np.broadcast_to(states, (count, *shape))
    return Request(units, states, [] if cloud is None else [cloud], shape, bool(counts), given)


def _checked_units(problem: Problem, points: Sequence[Any]) -> Array:
    """Unit coordinates. A point needs only the parameters that condition the surrogate."""
    for row, point in enumerate(points):
        if not (row and isinstance(point, Mapping) and point.keys() == points[row - 1].keys()):
            _check_names(problem, point)
    units = np.full((len(points), problem.space.dimensions), 0.5)
    for name, kind, columns in problem.space.columns():
        if name in problem.conditioning:
            values = [point[name] for point in points]
            if (found := units_of(kind, values)) is None:
                value = next((each for each in values if units_of(kind, [each]) is None), values)
                raise CampaignError(f"{name} is {value!r}", f"give {_wanted(kind)}")
            units[:, columns] = found
    return units


def _check_names(problem: Problem, point: object) -> None:
    needed = f"the surrogate needs {', '.join(problem.conditioning) or 'none, so {} will do'}"
    if not isinstance(point, Mapping):
        raise CampaignError(
            f"a point maps names to values, but this is a {type(point).__name__}",
            f"give a dict of parameters; {needed}",
        )
    parameters = problem.space.parameters
    for name in point:
        if name not in parameters:
            close = get_close_matches(str(name), parameters, n=1)
            fix = f"did you mean {close[0]!r}?" if close else f"leave it out; {needed}"
            raise CampaignError(f"the space has no parameter {name!r}", fix)
    for name in problem.conditioning:
        if name not in point:
            raise CampaignError(f"the point has no {name!r}", f"add it; {needed}")


def _checked_states(problem: Problem, shape: Shape, state: States | None) -> Array | None:
    """One frame or a batch of them, or None for a steady problem."""
    if problem.kind == "steady":
        # Of a frame on a mesh, only the mesh is taken.
        if state is not None and getattr(state, "positions", None) is None:
            raise CampaignError("a steady problem has no state to step from", "leave state out")
        return None
    axes = "points" if problem.mesh else "*grid"
    fix = f"give state, an array of shape (channels, {axes}) = {shape}, or a batch of them"
    if state is None:
        raise CampaignError("a transient surrogate steps from a state", fix)
    try:
        states = np.asarray(_in_order(problem, state)).astype(
            np.float32, casting="same_kind", copy=False
        )
    except (TypeError, ValueError) as error:
        raise CampaignError("the state is not an array of real numbers", fix) from error
    if shape not in (states.shape, states.shape[1:]):
        raise CampaignError(f"the state has shape {states.shape}", fix)
    if not np.isfinite(states).all():
        raise CampaignError("the state holds NaN or infinite values", "give a finite state")
    return states


def _in_order(problem: Problem, state: Any) -> Any:
    """Named fields, in the order of the surrogate's channels."""
    if isinstance(state, list | tuple) and state and isinstance(state[0], Mapping | Frame):
        return [_in_order(problem, each) for each in state]
    frame = Frame(state) if isinstance(state, Mapping) else state
    if not (isinstance(frame, Frame) and frame.fields):
        return state
    if sorted(frame.fields) != sorted(problem.fields):
        fix = f"give the fields {problem.fields}" if problem.fields else "give a plain array"
        raise CampaignError(f"the state has the fields {tuple(frame.fields)}", fix)
    return [frame.values[list(frame.fields).index(name)] for name in problem.fields]


def units_of(parameter: Parameter, values: list[Any]) -> Array | None:
    """A row for each value, or None if the parameter cannot take them all."""
    try:
        with np.errstate(all="ignore"):
            if isinstance(parameter, Real):
                units = replace(parameter, size=len(values) * parameter.dimensions).unit(values)
            else:
                units = np.array([parameter.unit(value) for value in values])
            units = units.reshape(len(values), parameter.dimensions)
            return units if np.isfinite(units).all() else None
    except (TypeError, ValueError):
        return None


def _wanted(parameter: Parameter) -> str:
    if isinstance(parameter, Choice):
        return f"one of {', '.join(map(repr, parameter.options))}"
    size = parameter.size if isinstance(parameter, Real) else None
    return f"{f'{size} numbers' if size else 'a number'} from {parameter.low} to {parameter.high}"

"""What a prediction starts from: a state, a mesh, or both, in a user's file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ogas_hpc.config import Campaign
from ogas_hpc.config.program import VOLUME
from ogas_hpc.domain import Array, CampaignError, Point, Problem
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers.meshes import MeshFrame
from ogas_hpc.solvers.readers import (
    component_of,
    format_of,
    lies_in_cells,
    on_grid,
    read_vtk,
    vtk_arrays,
)

_ROW = "{row}"
_FLAT = 1e-6
"""An axis along which a mesh is thinner than this share of its width is no dimension."""


@dataclass(frozen=True, eq=False)
class Case:
    state: Any = None
    mesh: Any = field(default_factory=dict)
    """Keywords of `Surrogate.predict`."""
    vtk: Any = None
    """A VTK file's mesh, to write the prediction on."""
    in_cells: bool = False
    """The positions are the centres of its cells."""
    file: Path | str = ""

    @classmethod
    def of(cls, frame: Frame, problem: Problem) -> "Case":
        """A solver's frame, copied, since the solver may write to it again."""
        state = Frame(np.array(frame.values), fields=frame.fields if problem.fields else ())
        if not isinstance(frame, MeshFrame):
            return cls(state)
        kind, mesh = frame.kind, frame.geometry
        named = {
            "features": dict(zip(kind.features, mesh.features, strict=True)),
            "regions": dict(zip(kind.regions, mesh.regions, strict=True)),
        }
        return cls(state, {"positions": mesh.positions.T, "weights": mesh.weights, **named})


def cases_in(
    pattern: str, problem: Problem, campaign: Campaign
) -> Case | Callable[[int, Point], Case]:
    """One file for all points or, with "{row}" in its name, one for each."""
    if _ROW in pattern:
        return lambda row, _: _read(Path(pattern.replace(_ROW, str(row))), problem, campaign)
    return _read(Path(pattern), problem, campaign)


def _read(file: Path, problem: Problem, campaign: Campaign) -> Case:
    """Arrays are found by the names that the solver gave them. Others are passed over."""
    try:
        arrays, vtk, in_cells = _arrays(file, problem, campaign)
    except CampaignError:
        raise
    except FileNotFoundError as error:
        fix = f"correct --input; a {_ROW} in it counts the points from 0"
        raise CampaignError("there is no such file", fix, file=file) from error
    except Exception as error:  # Each library has its own.
        cause = f"it cannot be read: {error}"
        raise CampaignError(cause, "name a whole .npy, .npz or VTK file", file=file) from error
    state: Any = None
    if problem.kind == "transient":
        state = arrays.get("state")
        if state is None:
            state = _named(file, arrays, problem)
        elif state.ndim > len(problem.shape or ()) + bool(problem.mesh):
            if len(state) != 1:
                cause = f"its state has shape {state.shape}, an axis more than one frame"
                fix = f"save each point's state in a file of its own, and put {_ROW} in --input"
                raise CampaignError(cause, fix, file=file)
            state = state[0]
    if not problem.mesh:
        return Case(state, file=file)
    mesh: dict[str, Any] = {key: arrays.get(key) for key in ("positions", "weights")}
    mesh["features"] = {name: _row(arrays, name) for name in problem.mesh.features}
    mesh["features"] = {name: row for name, row in mesh["features"].items() if row is not None}
    mesh["regions"] = {name: arrays[name] != 0 for name in problem.mesh.regions if name in arrays}
    return Case(state, mesh, vtk, in_cells, file)


def _arrays(file: Path, problem: Problem, campaign: Campaign) -> tuple[dict[str, Array], Any, bool]:
    if file.suffix.lower() == ".npy":
        return {"state" if problem.kind == "transient" else "positions": np.load(file)}, None, False
    if file.suffix.lower() == ".npz":
        return dict(np.load(file)), None, False
    if file.suffix.lower() not in (".vtk", ".vtu"):
        raise CampaignError("no reader knows its kind", "use .npy, .npz, .vtu or .vtk", file=file)
    format_of(file.name)
    mesh = read_vtk(file)
    kind, program = problem.mesh, campaign.program
    in_cells = lies_in_cells(
        mesh, [*problem.fields, *(kind.features + kind.regions if kind else ())]
    )
    # Only where training read files too: a Python solver's weights may mean something else.
    sized = bool(kind) and (program.mesh or campaign.replay_only) and not program.weights
    arrays = vtk_arrays(mesh, in_cells, sized=sized)
    places = np.stack([arrays[axis] for axis in "xyz" if axis in arrays], axis=1)
    if not kind:
        rows = on_grid(places)
        return {name: values[rows] for name, values in arrays.items()}, None, False
    named = [_row(arrays, name) for name in program.coordinates]
    if program.mesh and all(each is not None for each in named):
        arrays["positions"] = np.array(named).T
    else:
        arrays["positions"] = _flattened(file, places, kind.dimensions)
    if (weights := program.weights or VOLUME) in arrays:
        arrays.setdefault("weights", arrays[weights])
    return arrays, mesh, in_cells


def _flattened(file: Path, places: Array, dimensions: int) -> Array:
    """Drop flat axes, the last first, until as many are left as the problem has."""
    widths = np.ptp(places, axis=0)
    flat = widths <= _FLAT * widths.max()
    if (varying := int((~flat).sum())) > dimensions:
        cause = f"its mesh has {varying} dimensions, and the surrogate's {dimensions}"
        raise CampaignError(cause, "give a flat slice of it, or positions in a .npz", file=file)
    return places[:, np.sort(np.argsort(flat, kind="stable")[:dimensions])]


def _named(file: Path, arrays: dict[str, Array], problem: Problem) -> list[Array]:
    rows = {name: _row(arrays, name) for name in problem.channels}
    if missing := [name for name, row in rows.items() if row is None]:
        cause = f"it has no array {missing[0]!r}, only {', '.join(arrays) or 'none'}"
        raise CampaignError(cause, 'give each field, or all as one array "state"', file=file)
    return [row for row in rows.values() if row is not None]


def _row(arrays: dict[str, Array], name: str) -> Array | None:
    """An array or, for "normal_1" or "U.y", that component of one."""
    if name in arrays:
        return arrays[name]
    for vector, index in (component_of(name), component_of(name, "_")):
        values = arrays.get(vector, np.empty(0))
        if index is not None and values.ndim > 1 and index < values.shape[-1]:
            return values[..., index]
    return None

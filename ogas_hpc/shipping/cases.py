"""What a prediction starts from: a state, a mesh, or both, in a user's file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ogas_hpc.domain import Array, CampaignError, Point, Problem
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers.meshes import MeshFrame
from ogas_hpc.solvers.readers import format_of, on_grid

_ROW = "{row}"


@dataclass(frozen=True, eq=False)
class Case:
    state: Any = None
    mesh: dict[str, Any] = field(default_factory=dict)
    """Keywords of `Surrogate.predict`."""
    cells: Any = None
    """Those of a VTK file's mesh, to write the prediction on."""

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


def cases_in(pattern: str, problem: Problem) -> Case | Callable[[int, Point], Case]:
    """One file for all points or, with "{row}" in its name, one for each."""
    if _ROW not in pattern:
        return _read(Path(pattern), problem)
    return lambda row, _: _read(Path(pattern.replace(_ROW, str(row))), problem)


def _read(file: Path, problem: Problem) -> Case:
    """Arrays are found by the names that the solver gave them. Others are passed over."""
    try:
        arrays, cells = _arrays(file, problem)
    except CampaignError:
        raise
    except (Exception, SystemExit) as error:  # Each library has its own; meshio exits.
        cause = f"it cannot be read: {error}"
        raise CampaignError(cause, "name a whole .npy, .npz or VTK file", file=file) from error
    state = None
    if problem.kind == "transient":
        state = arrays.get("state")
        if state is None:
            state = _named(file, arrays, problem)
    if not problem.mesh:
        return Case(state)
    mesh: dict[str, Any] = {key: arrays.get(key) for key in ("positions", "weights")}
    mesh["features"] = {name: _row(arrays, name) for name in problem.mesh.features}
    mesh["features"] = {name: row for name, row in mesh["features"].items() if row is not None}
    mesh["regions"] = {name: arrays[name] != 0 for name in problem.mesh.regions if name in arrays}
    return Case(state, mesh, cells)


def _arrays(file: Path, problem: Problem) -> tuple[dict[str, Array], Any]:
    if file.suffix.lower() == ".npy":
        return {"state" if problem.kind == "transient" else "positions": np.load(file)}, None
    if file.suffix.lower() == ".npz":
        return dict(np.load(file)), None
    if file.suffix.lower() not in (".vtk", ".vtu"):
        raise CampaignError("no reader knows its kind", "use .npy, .npz, .vtu or .vtk", file=file)
    format_of(file.name)
    import meshio

    mesh = meshio.read(file)
    if problem.mesh:
        positions = mesh.points[:, : problem.mesh.dimensions]
        return {**mesh.point_data, "positions": positions}, mesh.cells
    rows = on_grid(mesh.points)
    return {name: values[rows] for name, values in mesh.point_data.items()}, None


def _named(file: Path, arrays: dict[str, Array], problem: Problem) -> list[Array]:
    rows = {name: _row(arrays, name) for name in channel_names(problem)}
    if missing := [name for name, row in rows.items() if row is None]:
        cause = f"it has no array {missing[0]!r}, only {', '.join(arrays) or 'none'}"
        raise CampaignError(cause, 'give each field, or all as one array "state"', file=file)
    return [row for row in rows.values() if row is not None]


def _row(arrays: dict[str, Array], name: str) -> Array | None:
    """An array or, for "normal_1" or "U.y", that component of one."""
    if name in arrays:
        return arrays[name]
    whole, component = name[:-2], "012xyz".find(name[-1]) % 3
    if name[-2:-1] in ("_", ".") and name[-1] in "012xyz" and whole in arrays:
        return arrays[whole][..., component] if arrays[whole].ndim > 1 else None
    return None


def channel_names(problem: Problem) -> tuple[str, ...]:
    assert problem.shape is not None
    return problem.fields or tuple(f"channel_{index}" for index in range(problem.shape[0]))

"""Making an archive of runs on meshes, from a table that lists their files and parameters."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ogas_hpc.config.base import suggest
from ogas_hpc.config.design import read_points
from ogas_hpc.config.program import ProgramSettings
from ogas_hpc.config.table import read_texts
from ogas_hpc.domain import (
    CampaignError,
    Choice,
    Parameter,
    Point,
    Problem,
    Real,
    Space,
    Trajectory,
)
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers.errors import SimulationError
from ogas_hpc.solvers.frames import tidied
from ogas_hpc.solvers.mesh_parts import on_mesh
from ogas_hpc.solvers.meshes import MeshFrame, require_alike
from ogas_hpc.solvers.outputs import numbered
from ogas_hpc.solvers.readers import Reader
from ogas_hpc.store.archive_writer import ArchiveWriter, Row
from ogas_hpc.store.importing import space_of, write_archive

_FILE, _KEY = "file", "SOURCE"
_ANY_NUMBER = Real(-1e300, 1e300)
"""No range settles whether 1,234 has a decimal comma, so the other cells must."""
_Run = tuple[list[Path], Point]


def import_meshes(
    tables: Sequence[Path],
    held_out: Sequence[Path],
    target: Path,
    settings: ProgramSettings,
    parameters: Sequence[str],
    tell: Callable[[str], None],
) -> Problem:
    """A row's `file` is one frame, or has a `*` for the numbers of several."""
    axes = settings.coordinates
    if set(axes) <= set("xyz") and axes != sorted(axes):  # `ogas predict` could not know.
        raise CampaignError("the axes are out of order", "give x, y, z", key="--coordinate")
    runs, spare = (
        [r for each in some for r in _runs(each, parameters)] for some in (tables, held_out)
    )
    runs = [run for run in runs if run[0] not in [files for files, _ in spare]]
    every = [*runs, *spare]
    if len({tuple(sorted(point)) for _, point in every}) > 1:
        fix = "name the parameters that they share, with --parameter"
        raise CampaignError("the tables have different columns", fix, key=_KEY)
    _settle_texts([point for _, point in every], named=bool(parameters))
    space, steady = space_of([point for _, point in every]), all(len(r[0]) == 1 for r in every)
    problem = Problem(
        name=target.stem,
        space=space,
        conditioning=tuple(space.parameters),
        kind="steady" if steady else "transient",
        shape=(len(settings.fields),),
        fields=tuple(settings.fields),
    )

    def copy(run: _Run, writer: ArchiveWriter) -> None:
        nonlocal problem
        files, point = run
        try:
            frames = _frames(files, settings, steady)
            writer.problem = problem = replace(problem, mesh=problem.mesh or frames[0].kind)
            require_alike(frames[0].kind, problem.mesh, 0)
        except SimulationError as error:
            if error.failure != "diverged":
                cause, _, fix = error.detail.partition("; ")
                fix = f"{fix or 'correct the file'} (nothing was imported)"
                raise CampaignError(cause, fix, file=files[0]) from error
            tell(f"{files[0]}: left out ({error.detail})")
            return
        meshes = tuple(frame.geometry for frame in frames)
        still, number = all(mesh is meshes[0] for mesh in meshes), len(writer.simulations)
        trajectory = Trajectory(
            number,
            np.empty(0),
            np.stack([frame.values for frame in frames]),
            meshes[:1] if still else meshes,
        )
        writer.add_trajectory(Row(number, "import", point), trajectory)
        tell(f"{files[0]}: imported, {frames[0].values.shape[1]:,} points")

    write_archive(target, problem, runs, spare, copy)
    return problem


def _settle_texts(points: list[Point], named: bool) -> None:
    """Spell each choice one way, and refuse what looks like the runs' names or notes."""
    for name in [name for name, value in points[0].items() if isinstance(value, str)]:
        spellings: dict[str, str] = {}
        for point in points:
            point[name] = spellings.setdefault(str(point[name]).casefold(), point[name])
        if len(spellings) == len(points) > 2 and not named:
            cause = f'the column "{name}" has another text for each run'
            fix = "name the columns that are parameters, with --parameter"
            raise CampaignError(cause, fix, key=_KEY)


def _frames(files: list[Path], settings: ProgramSettings, steady: bool) -> list[MeshFrame]:
    if len(files) == 1 and not steady:
        raise SimulationError("diverged", "one frame, where other runs have several")
    reader = Reader(settings.model_copy(update={"output": [files[0].name]}), files[0].parent)
    frames = (on_mesh(Frame(reader.read([file])), settings) for file in files)
    return [frame for frame in tidied(frames, {}) if isinstance(frame, MeshFrame)]


def _runs(table: Path, parameters: Sequence[str]) -> list[_Run]:
    texts = read_texts(table, _FILE, _KEY)
    if not (patterns := texts.pop(_FILE)):
        raise CampaignError("it has a header but no runs", "add a row for each", file=table)
    for name in set(parameters) - texts.keys():
        raise CampaignError(f'it has no column "{name}"', suggest(name, texts), file=table)
    kinds: dict[str, Parameter] = {
        name: _ANY_NUMBER
        if any(re.match(r"[-+.,]*\d", cell) for cell in texts[name])
        else Choice(tuple(dict.fromkeys(texts[name])))
        for name in parameters or [name for name in texts if any(texts[name])]
    }
    try:
        points = read_points(table, Space(kinds), _KEY) if kinds else [{} for _ in patterns]
    except CampaignError as error:
        error.fix += "" if parameters else "; if it is no parameter, name those with --parameter"
        raise
    return [(_files(table, each), point) for each, point in zip(patterns, points, strict=True)]


def _files(table: Path, pattern: str) -> list[Path]:
    """In the order of their numbers."""
    if not (found := sorted(numbered(pattern, table.parent))):
        fix = "give paths from the table's folder, with / between folders and * for a number"
        raise CampaignError(f'no file matches "{pattern}"', fix, file=table)
    gaps = np.diff([number for number, _ in found])
    if len(gaps) and (uneven := np.flatnonzero(abs(gaps - gaps[0]) > 0.1 * gaps[0])).size:
        cause = f'the frames of "{pattern}" are unevenly numbered at {found[uneven[0] + 1][1].name}'
        raise CampaignError(cause, "a step must always last as long: remove some", file=table)
    return [file.resolve() for _, file in found]

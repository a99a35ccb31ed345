"""Making an archive of runs that other programs stored."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ogas_hpc.domain import Array, CampaignError, Choice, Parameter, Point, Problem, Real, Space
from ogas_hpc.store.archive_writer import ArchiveWriter, Row
from ogas_hpc.store.directory import VALIDATION
from ogas_hpc.store.files import partial_name, publish
from ogas_hpc.store.foreign import Choices, files_in, open_runs

_Source = TypeVar("_Source")
_LOG_RATIO = 100
"""A positive parameter whose ends are this far apart gets a logarithmic scale."""


class _Unusable(Exception):
    pass


def import_runs(
    sources: Sequence[Path],
    held_out: Sequence[Path],
    target: Path,
    choices: Choices,
    periodic: bool,
    tell: Callable[[str], None],
) -> Problem:
    files, spare = _files(sources), _files(held_out)
    files = [file for file in files if file not in spare]
    problem = _survey([*files, *spare], choices, periodic, target.stem)

    def copy(file: Path, writer: ArchiveWriter) -> None:
        tell(f"{file}: {_copy(file, choices, writer)}")

    write_archive(target, problem, files, spare, copy)
    return problem


def write_archive(
    target: Path,
    problem: Problem,
    sources: Sequence[_Source],
    held_out: Sequence[_Source],
    copy: Callable[[_Source, ArchiveWriter], None],
) -> None:
    """`target` appears only when it is whole."""
    if target.exists():
        raise CampaignError("it exists already", "choose a new name", file=target, key="--to")
    partial = partial_name(target)
    try:
        for folder, chosen in ((partial, sources), (partial / VALIDATION, held_out)):
            writer = ArchiveWriter(folder, problem)
            for source in chosen:
                copy(source, writer)
            if not writer.simulations and (chosen or folder == partial):
                raise CampaignError("no simulation is left to import", "name other files")
            writer.commit()
        publish(partial, target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def space_of(points: Sequence[Point]) -> Space:
    """The smallest that holds the points, without the parameters that never vary."""
    kinds = {key: _parameter(key, [point[key] for point in points]) for key in points[0]}
    return Space({key: kind for key, kind in kinds.items() if kind})


def _files(sources: Sequence[Path]) -> list[Path]:
    return list(dict.fromkeys(file.resolve() for source in sources for file in files_in(source)))


def _survey(files: Sequence[Path], choices: Choices, periodic: bool, name: str) -> Problem:
    """Check that the files agree, before any frame is copied."""
    points: list[Point] = []
    first: dict[str, object] = {}
    for file in files:
        with open_runs(file, choices) as runs:
            marks = {
                "fields": runs.channels,
                "shape": runs.shape,
                "being steady": runs.steady,
                "being periodic": runs.periodic,
                "parameters": sorted(runs.points[0] if runs.points else ()),
            }
            first = first or marks
            for key in (key for key in marks if marks[key] != first[key]):
                cause = f"it differs from {files[0].name} in {key}: {marks[key]}, not {first[key]}"
                raise CampaignError(cause, "import them apart, or use --field and --parameter")
            points += runs.points
    if not points:
        raise CampaignError("the files hold no simulation", "name other files")
    space = space_of(points)
    return Problem(
        name=name,
        space=space,
        conditioning=tuple(space.parameters),
        kind="steady" if runs.steady else "transient",
        periodic=periodic or runs.periodic,
        shape=runs.shape,
        fields=runs.channels,
    )


def _parameter(name: str, values: list[Any]) -> Parameter | None:
    """The smallest range that holds the values, or None if they never vary."""
    if all(isinstance(value, str | bool) for value in values):
        return Choice(options) if len(options := tuple(dict.fromkeys(values))) > 1 else None
    try:
        numbers = np.asarray_chkfinite(values, float)
    except ValueError:
        cause = f'the values of "{name}" are not all finite numbers of one shape'
        raise CampaignError(cause, "name the other parameters with --parameter") from None
    if (numbers == numbers[0]).all():
        return None
    low, high = float(numbers.min()), float(numbers.max())
    size = numbers.shape[1] if numbers.ndim > 1 else None
    return Real(low, high, log=0 < low <= high / _LOG_RATIO, size=size)


def _copy(file: Path, choices: Choices, writer: ArchiveWriter) -> str:
    outcomes: Counter[str] = Counter()
    with open_runs(file, choices) as runs:
        for row, point in enumerate(runs.points):
            blocks = _unpadded(runs.blocks(row), fewest=1 if runs.steady else 2)
            try:
                known = Row(len(writer.simulations), "import", point, *runs.times[row])
                writer.add(known, (runs.length, *runs.shape), blocks)
                outcomes["imported"] += 1
            except _Unusable as reason:
                outcomes[f"left out ({reason})"] += 1
    return ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())


def _unpadded(blocks: Iterable[Array], fewest: int) -> Iterator[Array]:
    """Frames of nothing but NaN pad a short simulation. Any other NaN means that it diverged."""
    count, padding = 0, False
    for block in blocks:
        finite = np.isfinite(block).reshape(len(block), -1).all(axis=1)
        real = 0 if padding else int(np.argmin(np.append(finite, False)))
        if not np.isnan(block[real:]).all():
            raise _Unusable("not finite")
        count, padding = count + real, padding or real < len(block)
        yield block[:real]
    if count < fewest:
        raise _Unusable("too few frames")

"""What a solver yields, made fit for training or refused."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogas_hpc.domain import Array, Point, Shape
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers.errors import SimulationError, malformed
from ogas_hpc.solvers.flaws import AXES, first_not_finite, flaw_in
from ogas_hpc.solvers.meshes import CheckedFrame, MeshFollower, MeshFrame, between

_MOST_UNNAMED = 15
"""A longer first axis is more likely the grid's than the channels'."""
_STRIP = 32
_UNEVEN = 0.1
"""The share by which the time between two frames may differ from that between the first two."""


def checked(
    yielded: ArrayLike, shape: Shape | None, number: int, fields: Sequence[str] = ()
) -> Array:
    """Return frame `number` as finite, contiguous float32 of the campaign's shape, if known.

    On meshes, that shape is (channels,).
    """
    try:
        given = np.asarray(yielded)
        sound = given.dtype.kind in "biuf" and 2 <= given.ndim <= 4 and given.size > 0
    except (TypeError, ValueError, RuntimeError):
        sound = False
    if not sound:
        flaw = flaw_in(yielded, fields) or f"is empty; {AXES}"
        raise SimulationError("shape", f"frame {number} {flaw}")
    _require_shape(given, shape, number)
    ready = given.dtype == np.float32 and given.flags.c_contiguous
    values = given if ready else _converted(given)
    if not np.isfinite(values).all():
        where = first_not_finite(given, values, fields)
        raise SimulationError("diverged", f"frame {number} is not finite: {where}")
    return values


def values_of(frame: Frame, shape: Shape | None, number: int) -> Array:
    """As `checked` gives them, without a second pass over a frame that has had one."""
    if not isinstance(frame, CheckedFrame):
        return checked(frame.values, shape, number, frame.fields)
    values: Array = frame.values
    _require_shape(values, shape, number)
    return values


def _require_shape(values: Array, shape: Shape | None, number: int) -> None:
    if shape and shape not in (values.shape, values.shape[:1]):
        others = shape if shape[1:] else f"({shape[0]}, points)"
        cause = f"frame {number} has shape {values.shape}, and others {others}"
        raise malformed(cause, "give all the same fields, and one grid or else `positions`")


def _converted(values: Array) -> Array:
    """Fortran's order is turned in strips that fit the cache, which halves the time."""
    result, size = np.empty(values.shape, np.float32), values.shape[-1]
    width = _STRIP if values.ndim > 2 and values.strides[-1] > values.strides[-2] else size
    with np.errstate(over="ignore"):
        for at in range(0, size, width):
            result[..., at : at + width] = values[..., at : at + width]
    return result


def in_order(frame: Frame, fields: tuple[str, ...]) -> Array:
    """The frame's values, with its channels in the order of `fields`."""
    own = tuple(frame.fields)
    if own != fields and sorted(own) != sorted(fields):
        raise malformed(f"a frame has the fields {own}, and others {fields}", "name them alike")
    values: Array = frame.values
    return values if own == fields else values[[own.index(name) for name in fields]]


def tidied(
    yielded: Iterable[Any], units: Mapping[str, str], steady: bool = False
) -> Iterator[Frame]:
    """One simulation's frames, each with checked values in the first one's shape and order."""
    shape, fields, mesh = None, None, MeshFollower(steady)
    for number, each in enumerate(yielded):
        frame = each if isinstance(each, Frame) else Frame(each)
        values = checked(frame.values, shape, number, frame.fields)
        mesh.follow(frame, values.shape, number)
        if frame.fields and not len(set(frame.fields)) == len(frame.fields) == len(values):
            cause = f"frame {number} has {len(values)} channels, and the names {frame.fields}"
            raise malformed(cause, "give each channel a name of its own")
        if not frame.fields and len(values) > _MOST_UNNAMED:
            cause = f"frame {number} has shape {values.shape}, which means {len(values)} channels"
            fix = "put channels first, as in `field[None]`; if they are so many, name them"
            raise malformed(cause, fix)
        if frame.grid is not None and tuple(frame.grid) != values.shape[1:]:
            fix = 'start the ranks with problem.python, as in "mpiexec -n 4 python"'
            raise malformed(f"frame {number} is only a part of its grid", fix)
        shape = values.shape[:1] if mesh.kind else values.shape
        fields = tuple(frame.fields) if fields is None else fields
        if tuple(frame.fields) != fields:
            values = in_order(replace(frame, values=values), fields)
        known = {name: units[name] for name in fields if name in units}
        time = None if frame.time is None else float(frame.time)
        tidy = values, time, fields, {**frame.units, **known}
        if mesh.kind and mesh.geometry:
            yield MeshFrame(*tidy, kind=mesh.kind, geometry=mesh.geometry)
        else:
            yield CheckedFrame(*tidy)


def judged(frames: Iterable[Frame], check: Callable[..., Any], point: Point) -> Iterator[Frame]:
    """A user's check refuses a frame by returning false, or by a failed `assert`."""
    for number, frame in enumerate(frames):
        try:
            verdict = check(point, frame.values)
            if isinstance(verdict, str) or not (verdict is None or verdict):
                raise AssertionError(verdict or "it returned false")
        except AssertionError as error:
            detail = f"frame {number} fails problem.check: {str(error) or 'an assertion failed'}"
            raise SimulationError("rejected", detail) from error
        yield frame


def evenly_spaced(frames: Iterable[Frame]) -> Iterator[Frame]:
    """The surrogate learns one step, so a step must have one length."""
    last, usual = None, None
    for frame in frames:
        if last is not None and frame.time is not None:
            gap = _gap(last, frame.time)
            usual = usual or gap
            if abs(gap - usual) > _UNEVEN * usual:
                raise malformed(
                    f"frames come {usual:g} apart at first, and {gap:g} at time {frame.time:g}",
                    "save them at even times, or set problem.interval to interpolate",
                )
        last = frame.time
        yield frame


def resampled(frames: Iterable[Frame], interval: float) -> Iterator[Frame]:
    """Frames `interval` apart from the first, linear between the solver's own."""
    before, origin, last, count = None, 0.0, 0.0, 1
    for frame in frames:
        if frame.time is None:
            fix = "yield ogas_hpc.Frame(values, time=t), or put {time} in program.output"
            raise malformed("problem.interval needs each frame's time", fix)
        kept = replace(frame, values=frame.values.copy())  # The solver may write to it again.
        if before is None:
            origin = frame.time
            yield frame
        else:
            gap = _gap(last, frame.time)
            while (time := origin + count * interval) <= frame.time + 1e-4 * interval:
                share = min((time - last) / gap, 1)
                yield replace(_blend(before, kept, share), time=time)
                count += 1
        before, last = kept, frame.time


def _blend(before: Frame, after: Frame, share: float) -> Frame:
    if isinstance(before, MeshFrame) and isinstance(after, MeshFrame):
        after = replace(after, geometry=between(before.geometry, after.geometry, share))
    return replace(after, values=(1 - share) * before.values + share * after.values)


def _gap(last: float, time: float) -> float:
    if not 0 < time - last < math.inf:
        raise malformed(f"a frame at time {time:g} follows one at {last:g}", "time must advance")
    return time - last

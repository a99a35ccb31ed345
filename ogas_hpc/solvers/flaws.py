"""Why what a solver yielded is no frame, as "cause; fix".

Users' own interpreters load this file by its path, so it needs only Python 3.10 and NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

AXES = "yield (channels, *grid) with 1 to 3 grid axes; a single field is `field[None]`"


def flaw_in(values: Any, fields: Sequence[str]) -> str | None:
    """Goes on from "frame 3 ". Having no values is no flaw, since a rank may have none."""
    if not isinstance(values, (list, tuple)):
        return not_real(values) or _odd_axes(np.shape(values))
    if not values:
        return None
    names = [channel(at, fields) for at in range(len(values))]
    for name, part in zip(names, values, strict=True):
        if flaw := not_real(part):
            return f"has a {name} that {flaw}"
    first, *others = map(np.shape, values)
    for name, shape in zip(names[1:], others, strict=True):
        if shape != first:
            fix = "give all fields one shape; each component of a vector is a field"
            if not (fields or (first and shape)):
                fix = "a time goes in ogas_hpc.Frame(values, time=t)"
            return f"has a {names[0]} of shape {first}, and a {name} of shape {shape}; {fix}"
    if fields and not 1 <= len(first) <= 3:
        return f"has fields of shape {first}; give each 1 to 3 axes, and a lone number as [number]"
    return _odd_axes((len(values), *first))


def not_real(given: Any) -> str | None:
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        return f"is not an array ({error}); give a NumPy array, with rows of one length"
    if array.dtype.kind in "biuf":
        return None
    if array.dtype.kind == "c":
        return "is complex; give its real and imaginary parts as two channels"
    what = f"has type {array.dtype}" if array.ndim else f"is {given!r:.40}"
    return f"{what}; give real arrays, or a dict of them by name"


def first_not_finite(values: Any, single: Any, fields: Sequence[str]) -> str:
    """`single` is `values` in float32."""
    at = np.unravel_index(np.isfinite(single).argmin(), single.shape)
    cause = f"{channel(int(at[0]), fields)} is {values[at]:g} at {list(map(int, at[1:]))}"
    if np.isfinite(values[at]):
        return f"{cause}, too large for float32; stabilise the solver, or use larger units"
    return f"{cause}; stabilise the solver or narrow [space], and fill cells that have no value"


def channel(at: int, fields: Sequence[str]) -> str:
    return f'field "{fields[at]}"' if at < len(fields) else f"channel {at}"


def _odd_axes(shape: tuple[int, ...]) -> str | None:
    return None if 2 <= len(shape) <= 4 else f"has shape {shape}; {AXES}"

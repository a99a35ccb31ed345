"""An array that is read only as it is sliced, for runs of millions of points."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ogas_hpc.domain import Array

PIECE = 1 << 18
"""Points that are read at once."""


class LazyRows:
    """Rows of points, arranged as `numbers` is. `read(number, piece)` gives a piece of one.

    An index that picks points gives an array. Any other gives a view like this one.
    """

    def __init__(
        self,
        read: Callable[[int, int], Array],
        numbers: Any,
        points: int,
        dtype: Any = np.float32,
    ) -> None:
        self._read, self._numbers = read, np.asarray(numbers)
        self.shape, self.dtype = (*self._numbers.shape, points), np.dtype(dtype)
        self.ndim, self.size = len(self.shape), self._numbers.size * points

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:]) if self.ndim == 1 else (self[at] for at in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[..., :], dtype)

    def __getitem__(self, index: Any) -> Any:
        keys = index if isinstance(index, tuple) else (index,)
        axes = sum(key is not None for key in keys)
        if axes < self.ndim and not any(key is Ellipsis for key in keys):
            return LazyRows(self._read, self._numbers[keys], self.shape[-1], self.dtype)
        numbers, points = np.asarray(self._numbers[keys[:-1]]), keys[-1]
        if not isinstance(points, slice) or (points.step or 1) < 0:
            rows = [self._row(number, range(self.shape[-1]))[points] for number in numbers.flat]
            width = np.broadcast_to(0, self.shape[-1])[points].shape
        else:
            wanted = range(self.shape[-1])[points]
            rows, width = [self._row(number, wanted) for number in numbers.flat], (len(wanted),)
        return np.array(rows, self.dtype).reshape((*numbers.shape, *width))

    def _row(self, number: int, points: range) -> Array:
        row, at = np.empty(len(points), self.dtype), 0
        while at < len(points):
            piece, within = divmod(points[at], PIECE)
            values = self._read(int(number), piece)[within :: points.step][: len(points) - at]
            row[at : at + len(values)] = values
            at += len(values)
        return row

"""An array that is read only as it is sliced, for runs of millions of points."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ogas_hpc.domain import Array

_PIECE = 1 << 20


class LazyRows:
    """Rows of points, arranged as `numbers` is. `read(number, start, stop)` gives part of one.

    An index that picks points gives an array. Any other gives a view like this one.
    """

    def __init__(
        self,
        read: Callable[[int, int, int], Array],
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
        row, most = np.empty(len(points), self.dtype), max(1, _PIECE // points.step)
        for at in range(0, len(points), most):
            piece = points[at : at + most]
            row[at : at + most] = self._read(int(number), piece[0], piece[-1] + 1)[:: points.step]
        return row

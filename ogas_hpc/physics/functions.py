"""Calling users' functions."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ogas_hpc.config.references import import_reference, split_reference
from ogas_hpc.domain import Array, CampaignError, Point


class UsersFunction:
    """A function, "file.py:name", that names what it wants among its arguments."""

    def __init__(self, reference: str, key: str) -> None:
        self._reference, self._key = reference, key

    def __call__(self, *given: Any, **offered: Any) -> Any:
        fix = f"correct it; it may take any of {', '.join(offered)}, which hold torch tensors"
        return self._guarded(lambda: self._function(*given, **self._wanted(offered)), fix)

    def require(self, given: int, offered: Sequence[str], fix: str) -> None:
        """Refuse it now if it cannot be called with so many arguments, and any of `offered`."""

        def bind() -> None:
            named = self._wanted(dict.fromkeys(offered))
            inspect.signature(self._function).bind(*[None] * given, **named)

        self._guarded(bind, fix)

    def of_points(self, points: list[Point], shape: tuple[int, ...]) -> Array:
        def values() -> Array:
            rows = np.array([self._function(point) for point in points], float)
            if rows.shape[1:] != shape or not np.isfinite(rows).all():
                raise ValueError(f"it returned {rows[0]}")
            return rows

        wanted = f"{shape[0]} finite numbers" if shape else "a finite number"
        fix = f"it must turn a dict of the parameters that the surrogate is told into {wanted}"
        return np.asarray(self._guarded(values, fix))

    def refusal(self, cause: str, fix: str) -> CampaignError:
        return CampaignError(f"{self._reference} {cause}", fix, key=self._key)

    @cached_property
    def _function(self) -> Any:
        return import_reference(self._reference)

    @cached_property
    def _names(self) -> list[str]:
        return list(inspect.signature(self._function).parameters)

    def _wanted(self, offered: dict[str, Any]) -> dict[str, Any]:
        return {name: offered[name] for name in self._names if name in offered}

    def _guarded(self, call: Callable[[], Any], fix: str) -> Any:
        try:
            return call()
        except Exception as error:
            if not split_reference(self._reference)[0].is_file():
                fix = "put its file back, or copy it along, to the same place beside the campaign"
                raise self.refusal("is not there", fix) from error
            raise self.refusal(f"failed: {type(error).__name__}: {error}", fix) from error

"""Options have no order, so OGAS gives them one: a slope is easier to learn than a narrow band."""

import numpy as np

from ogas_hpc.domain import Array, Choice, Space


def easiest_first(space: Space, points: Array, scores: Array) -> list[Array]:
    """Return, for each choice, the indices of its options by rising mean score."""
    orders = []
    for choice, at in _choices(space):
        taken = choice.features(points[:, at])
        orders.append(np.argsort((scores - scores.mean()) @ taken / (taken.sum(axis=0) + 1)))
    return orders


def reorder(space: Space, units: Array, orders: list[Array]) -> Array:
    """Move the coordinates in option i's stretch to that of option `order[i]`."""
    units = units.copy()
    for (choice, at), order in zip(_choices(space), orders, strict=True):
        option = choice.features(units[:, at]).argmax(axis=1)
        units[:, at.start] += (order[option] - option) / len(order)
    return np.asarray(units.clip(0, 1))


def _choices(space: Space) -> list[tuple[Choice, slice]]:
    return [(kind, at) for _, kind, at in space.columns() if isinstance(kind, Choice)]

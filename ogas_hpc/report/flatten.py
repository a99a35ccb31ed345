"""Fields on grids and meshes of two or more dimensions, as images of bounded size.

Fields are (field, 3, ...): truth, prediction and error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import Delaunay, KDTree

from ogas_hpc.domain import Array
from ogas_hpc.report.words import figure

_PIXELS = 420
_NEIGHBOURS = 8
_SLAB = 3000
"""Points that stand for a slice through a volume."""
_AXES = "xyz"


@dataclass(frozen=True)
class View:
    images: Array
    """(field, 3, x, y). NaN outside the domain."""
    extent: tuple[float, float, float, float]
    caption: str


def grid(fields: Array) -> View:
    caption = ""
    if fields.ndim > 4:
        layer = int(np.unravel_index(_badness(fields).argmax(), fields.shape[2:])[-1])
        fields, caption = (
            fields[..., layer],
            f"The slice through the largest error, at z = {layer}.",
        )
    width, height = fields.shape[2:]
    images = fields[..., :: 1 + width // _PIXELS, :: 1 + height // _PIXELS]
    return View(images, (0, width, 0, height), caption)


def mesh(fields: Array, positions: Array) -> View:
    points, caption = positions.T.astype(float), ""
    depth = None
    if points.shape[1] == 3:
        axis = 2 - int(np.ptp(points, axis=0)[::-1].argmin())
        if _is_surface(points):
            depth, caption = points[:, axis], f"The surface, seen from high {_AXES[axis]}."
        else:
            level = points[_badness(fields).argmax(), axis]
            near = np.argsort(np.abs(points[:, axis] - level))[: min(_SLAB, len(points) // 6 + 1)]
            points, fields = points[near], fields[..., near]
            caption = f"A slice through the largest error, at {_AXES[axis]} = {figure(level, 3)}."
        points = np.delete(points, axis, axis=1)
    low, high = _window(points)
    counts = np.maximum(_PIXELS * (high - low) / (high - low).max(), _PIXELS / 6).astype(int)
    pixels = np.stack(np.meshgrid(*map(np.linspace, low, high, counts), indexing="ij"), axis=-1)
    flat = pixels.reshape(-1, 2)
    values = (
        _interpolated(fields, points, flat) if depth is None else _top(fields, points, depth, flat)
    )
    if (low > points.min(0)).any() or (high < points.max(0)).any():
        caption += " The view is of the part where the mesh is dense."
    extent = (low[0], high[0], low[1], high[1])
    return View(values.reshape(*fields.shape[:2], *counts), extent, caption.strip())


def _badness(fields: Array) -> Array:
    spreads = fields[:, 0].reshape(len(fields), -1).std(1).clip(1e-30)
    return np.asarray((np.abs(fields[:, 2].reshape(len(fields), -1)) / spreads[:, None]).max(0))


def _is_surface(points: Array) -> bool:
    """Whether the neighbours of most points lie in a plane."""
    if len(points) < 4 * _NEIGHBOURS:
        return False
    probes = points[:: 1 + len(points) // 200]
    near = points[KDTree(points).query(probes, 3 * _NEIGHBOURS)[1]]
    sizes = np.linalg.svd(near - near.mean(1, keepdims=True), compute_uv=False)
    return bool(np.mean(sizes[:, 2] <= 0.3 * sizes[:, 1]) > 0.5)


def _window(points: Array) -> tuple[Array, Array]:
    """The mesh's box, less a far field in which the body would be a dot."""
    low, high = np.quantile(points, [0.05, 0.95], axis=0)
    margin = 0.75 * (high - low).max()
    low, high = np.maximum(low - margin, points.min(0)), np.minimum(high + margin, points.max(0))
    room = np.where(high > low, 0, (high - low).max() / 20 or 1)
    return low - room, high + room


def _spacing(tree: KDTree) -> Array:
    return np.asarray(tree.query(tree.data, [min(_NEIGHBOURS, tree.n)])[0][:, 0])


def _interpolated(fields: Array, points: Array, pixels: Array) -> Array:
    """Linear on triangles, but not on those that span a hole or a bay."""
    tree = KDTree(points)
    distance, nearest = tree.query(pixels)
    dot = 1.5 * np.ptp(pixels, axis=0).max() / _PIXELS  # So that a bare curve shows.
    values = np.where(distance <= dot, fields[..., nearest], np.nan)
    if len(points) <= _NEIGHBOURS or np.linalg.matrix_rank(points - points.mean(0)) < 2:
        return values
    triangles = Delaunay(points)
    corners = points[triangles.simplices]
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(1)
    finest = np.full(len(points), np.inf)  # In a boundary layer, every triangle is long.
    np.minimum.at(finest, triangles.simplices, longest[:, None])
    small = longest <= 2.5 * np.maximum(finest, _spacing(tree))[triangles.simplices].max(1)
    found = triangles.find_simplex(pixels)
    inside = (found >= 0) & small[found]
    affine = triangles.transform[found[inside]]
    shares = np.einsum("nij,nj->ni", affine[:, :2], pixels[inside] - affine[:, 2])
    shares = np.column_stack([shares, 1 - shares.sum(1)])
    at_corners = fields[..., triangles.simplices[found[inside]]]
    values[..., inside] = np.einsum("...ni,ni->...n", at_corners, shares)
    return values


def _top(fields: Array, points: Array, depth: Array, pixels: Array) -> Array:
    """The side of a surface that faces the viewer."""
    tree = KDTree(points)
    near = tree.query(points, 3 * _NEIGHBOURS)[1]
    reach = _spacing(KDTree(np.column_stack([points, depth])))
    seen = depth >= depth[near].max(1) - 4 * reach
    return _interpolated(fields[..., seen], points[seen], pixels)

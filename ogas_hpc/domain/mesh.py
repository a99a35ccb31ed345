"""Where a mesh's values lie. A frame on a mesh is (channels, points), beside its geometry."""

from msgspec import Struct

from ogas_hpc.domain.arrays import Array


class MeshKind(Struct, frozen=True):
    """What all of a problem's meshes have in common."""

    dimensions: int
    features: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()


class Geometry(Struct, frozen=True, eq=False):
    """One mesh. In a batch, each array has the batch as a first axis."""

    positions: Array
    """(dimensions, points)"""
    features: Array
    """(features, points), in the order of `MeshKind.features`."""
    regions: Array
    """(regions, points): whether each point is in each of `MeshKind.regions`."""
    weights: Array
    """(points,): the volume or area that each point stands for. Ones, if the solver gave none."""


class Drawn(Struct, frozen=True, eq=False):
    """The points that were drawn from each mesh of a batch, as of its window's first frame."""

    geometry: Geometry
    nodes: Array
    """(batch, points): how many of its mesh's points each stands for, given how it was drawn."""

"""The one record that solver, buffer, surrogate and store all read."""

from typing import Literal, TypeAlias

from msgspec import Struct

from ogas_hpc.domain.mesh import MeshKind
from ogas_hpc.domain.space import Space

Shape: TypeAlias = tuple[int, ...]
"""(channels, *grid), or (channels,) on meshes. Frames are float32 once a solver yields them."""


class Problem(Struct, frozen=True, kw_only=True):
    name: str
    space: Space
    conditioning: tuple[str, ...]
    """The parameters that the surrogate is told."""
    kind: Literal["transient", "steady"] = "transient"
    periodic: bool = False
    centred: bool = False
    """Whether a grid's values lie at the centres of cells, and not at nodes."""
    shape: Shape | None = None
    """Unknown for a user's solver until its first frame."""
    mesh: MeshKind | None = None
    """None on a grid. It is known along with the shape."""
    fields: tuple[str, ...] = ()
    units: dict[str, str] = {}
    """From a field's name to its unit, where that is known."""
    levels: tuple[str, ...] = ()
    """The names of its fidelity levels, from the cheapest, if it has several."""
    frames: int | None = None
    """Frames in a training simulation, where that is known beforehand."""

    @property
    def channels(self) -> tuple[str, ...]:
        """The fields' names, or made-up ones."""
        assert self.shape is not None
        return self.fields or tuple(f"channel_{index}" for index in range(self.shape[0]))

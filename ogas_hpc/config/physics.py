"""The `[physics]` table."""

from typing import Literal

from pydantic import Field, field_validator

from ogas_hpc.config.base import Positive, Reference, Settings, refusal

BUILT_IN = "built-in"


class PhysicsSettings(Settings):
    lengths: list[float | str] | None = None
    """Your grid's extent along each axis: a number or a parameter's name. By default 1."""
    differences: Literal["spectral", "central", "staggered"] | None = None
    """How derivatives are taken on a grid. By default `spectral` if it is periodic, or else
    `central`."""
    divergence_free: list[str] = Field(default_factory=list)
    """The fields of a velocity that has no divergence, one for each axis."""
    conserved: list[str] = Field(default_factory=list)
    """Fields whose total stays as it is from frame to frame."""
    symmetry: Literal["translation", "euclidean"] | None = None
    """Meshes: moving the mesh changes nothing, or nor does turning or mirroring it."""
    vectors: list[list[str] | str] = Field(default_factory=list)
    """What turns with the mesh: lists of fields, one for each axis, and names of features."""
    equation: Reference | None = None
    """Adds the equation's residual to the loss: `built-in`, or "file.py:equation"."""
    weight: Positive = 0.5
    """The size of the residual's gradient, as a multiple of the data's."""
    interval: Positive | None = None
    """Your equation: the time between frames. By default `problem.interval`, which also
    resamples the frames."""
    vary: list[str] | None = None
    """Parameters for which the residual is also taken at values that were never simulated. By
    default all on a grid, and none on a mesh, whose shape may depend on them."""

    @field_validator("lengths")
    @classmethod
    def _positive(cls, lengths: list[float | str] | None) -> list[float | str] | None:
        if any(not isinstance(length, str) and length <= 0 for length in lengths or ()):
            raise refusal("a length is zero or negative", "make each above 0")
        return lengths

    @property
    def euclidean(self) -> bool:
        return self.symmetry == "euclidean"

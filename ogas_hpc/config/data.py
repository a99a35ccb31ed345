"""The `[data]` table."""

from ogas_hpc.config.base import Settings

REPLAY = "archive"
"""What `problem.solver` is when an archive takes the solver's place."""


class DataSettings(Settings):
    archive: bool = False
    """Keep every trajectory, in the campaign's `archive.zarr`."""
    replay: str | None = None
    """An archive, or a campaign that kept one, whose simulations come first. With no
    `problem.solver`, they are all that is trained on."""
    design: str | None = None
    """A CSV file of points to run before any others, with a column for each parameter."""

    @property
    def listed(self) -> bool:
        """Whether some points are fixed at submission."""
        return bool(self.replay or self.design)

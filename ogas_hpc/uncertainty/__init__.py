"""How wrong a prediction may be: spread, scatter, and bands that have been checked."""


class BandWarning(UserWarning):
    """A band is infinite, or has no guarantee."""

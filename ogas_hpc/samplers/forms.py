"""The two forms of OGAS's generator."""

from typing import NamedTuple


class Form(NamedTuple):
    ranks: bool
    """Compare a score with recent ones by its rank, and not by their mean and deviation."""
    normal: bool
    """Diffuse normal quantiles, which have no walls, and learn only how they differ from normal."""
    jitter: float
    """Noise on the history's points, in deviations, so that they are not copied."""
    margin: float
    """Coordinates this near a wall are spread over that band, so that none is pinned."""
    noise_steps: int


FORMS = {
    "compact": Form(ranks=True, normal=True, jitter=0.2, margin=0.05, noise_steps=50),
    "paper": Form(ranks=False, normal=False, jitter=0, margin=0, noise_steps=100),
}

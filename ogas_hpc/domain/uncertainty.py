"""How well a surrogate knows its own error, as measured on validation simulations."""

from msgspec import Struct

LEVELS = (0.5, 0.8, 0.9, 0.95)


class Curve(Struct, frozen=True, kw_only=True):
    """At each level, the share of values within a normal distribution's interval."""

    raw: list[float]
    """With the predicted deviation as it is."""
    scale: float
    """The factor on the deviation that fits best. Above 1, the surrogate is too sure."""
    scaled: list[float]
    spread: float
    """The mean of the spread, standardised: what the model does not know."""
    scatter: float | None
    """The same of the data's own scatter, if that is predicted."""


class Coverage(Struct, frozen=True, kw_only=True):
    """One kind of whole-field band, at each level."""

    held: list[float]
    """The share of predictions whose whole field lay inside."""
    width: list[float | None]
    """The mean from lower to upper, standardised. None where it is infinite."""


class Uncertainty(Struct, frozen=True, kw_only=True):
    levels: tuple[float, ...] = LEVELS
    curve: Curve | None = None
    """None if the surrogate has neither spread nor scatter."""
    bands: dict[str, Coverage] = {}
    """By width, `constant` or `scaled`, the default first. Empty if it is not calibrated."""
    simulations: int = 0
    """Those that it was calibrated on."""

"""A benchmark's result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    ours: float
    baseline: float
    ratio: float
    """Above 1 is better."""
    target: float
    unit: str

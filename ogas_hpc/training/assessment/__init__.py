"""Measuring and calibrating a surrogate on held-out runs. Nothing here trains it."""

"""The part of `ogas evaluate` that says whether spread and bands can be believed."""

from ogas_hpc.cli.common import print_columns
from ogas_hpc.domain.uncertainty import Uncertainty


def print_uncertainty(uncertainty: Uncertainty) -> None:
    rows = [("nominal", *_percent(list(uncertainty.levels)))]
    if curve := uncertainty.curve:
        rows.append(("values within the deviation", *_percent(curve.raw)))
        rows.append((f"  scaled by {curve.scale:.3g}", *_percent(curve.scaled)))
    for width, band in uncertainty.bands.items():
        sizes = ("infinite" if size is None else f"{size:.3g}" for size in band.width)
        rows.append((f"fields within a {width} band", *_percent(band.held)))
        rows.append(("  its standardised width", *sizes))
    runs = uncertainty.simulations
    print(f"Coverage, with bands from {runs:,} simulations" if uncertainty.bands else "Coverage")
    print_columns(rows, indent="  ")
    if curve and curve.scatter is not None:
        print(f"Standardised, the spread is {curve.spread:.3g} and the scatter {curve.scatter:.3g}")


def _percent(shares: list[float]) -> list[str]:
    return [f"{100 * share:.0f} %" for share in shares]

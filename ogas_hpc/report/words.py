"""Numbers and names, as the page writes them."""

from typing import Any

from ogas_hpc.domain import Point

_SHOWN_PARAMETERS = 8


def figure(value: float, digits: int = 2) -> str:
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 100 <= abs(rounded) < 1e7 else f"{rounded:g}"


def percent(share: float, digits: int = 2) -> str:
    return f"{figure(100 * share, digits)}\N{NO-BREAK SPACE}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    for size, unit in ((3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{figure(seconds / size)}\N{NO-BREAK SPACE}{unit}"
    return f"{figure(seconds)}\N{NO-BREAK SPACE}s"


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def value_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{len(value)} numbers]"
    return figure(value, 3) if isinstance(value, float) else str(value)


def point_text(point: Point) -> str:
    pairs = [f"{name} = {value_text(value)}" for name, value in point.items()]
    return ", ".join(pairs[:_SHOWN_PARAMETERS] + ["…"] * (len(pairs) > _SHOWN_PARAMETERS))

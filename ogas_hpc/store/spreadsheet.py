"""CSV in which users' text stays text. Every CSV that we write goes through here."""

import csv
from collections.abc import Iterable
from typing import Any, TextIO

_FORMULA_SIGNS = ("=", "+", "-", "@")


def write_csv(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Write rows, the header among them. Pass numbers as numbers, or a minus sign is text."""
    csv.writer(file).writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS)
    return f"'{cell}" if risky else cell

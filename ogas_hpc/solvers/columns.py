"""Columns of numbers in text files, as programs write them."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ogas_hpc.domain import Array

_SEPARATORS = (",", ";", "\t", "|", " ")
_LATEST_HEADER = 200
_NO_ROW = ("", "#", "# ")
_PLAIN = "write plain numbers, such as 1234.5"


def read_columns(file: Path, needed: Sequence[str], wanted: Sequence[str]) -> dict[str, Array]:
    """The header is the last line that names all `needed` columns and most of those `wanted`."""
    lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    names = [*needed, *wanted]
    headers = [
        (len(columns), at, separator, columns)
        for at, separator, cells in _splittings(lines[:_LATEST_HEADER])
        if (columns := _find(names, cells)).keys() > set(needed)
    ]
    if not headers:
        cause = f"no line of this UTF-8 text names the columns {', '.join(names)}"
        fix = "write a header, or correct the names"
        raise ValueError(f"{cause}; {fix}" if lines else "it is empty; see the program's output")
    _, at, separator, columns = max(headers, key=lambda header: header[:2])
    header = _cells(lines[at].lstrip("#% ").rstrip(), separator)
    blank = f'{separator} \t"\x1a'  # A comment has a space after its #, unlike #DIV/0!
    kept = [n for n in range(at + 1, len(lines)) if lines[n].strip(blank)[:2] not in _NO_ROW]
    if kept and _are_units(_cells(lines[kept[0]], separator)):
        del kept[0]
    if not kept:
        raise ValueError(f"it has no rows under line {at + 1}; see the program's output")
    text = "\n".join(lines[n] for n in kept).replace("−", "-")
    text = re.sub(r"[dD](?=[-+\d])", "e", text)  # Fortran's exponents.
    if separator != "," and "." not in text:
        text = text.replace(",", ".")
    rows = text.splitlines()
    for n, row in zip(kept, rows, strict=True):
        cells = row.split() if separator == " " else row.rstrip(f"{separator} ").split(separator)
        if len(cells) > len(header):
            cause = f"the cells of line {n + 1} do not match the {len(header)} columns of line"
            raise ValueError(f"{cause} {at + 1}; name every column, and {_PLAIN}")
    try:
        table = np.loadtxt(
            rows,
            delimiter=separator.strip(" ") or None,
            usecols=list(columns.values()),
            quotechar='"',
            comments=None,
            ndmin=2,
        )
    except ValueError:
        numbered = zip(kept, rows, strict=True)
        table = np.array([[*_numbers(row, n + 1, separator, columns)] for n, row in numbered])
    return dict(zip(columns, table.T, strict=True))


def _are_units(cells: list[str]) -> bool:
    """Stars are numbers that overflowed Fortran's format, and #N/A is a spreadsheet's."""
    number = r"[-+−.,]*\d[\d.,]*([-+ed]+\d+)?|[-+]?(nan|inf\w*)|[*#].*"
    return len(cells) > 1 and not any(re.fullmatch(number, cell, re.I) for cell in cells)


def _numbers(row: str, line: int, separator: str, columns: dict[str, int]) -> Iterator[float]:
    """The slow way, which can say where a fault is. Fortran writes 1e-100 as 1.0-100."""
    cells = row.split() if separator == " " else _cells(row, separator)
    for name, at in columns.items():
        cell = "".join(cells[at : at + 1])
        try:
            yield float(re.sub(r"^([-+]?\d*\.\d+)([-+]\d{3})$", r"\1e\2", cell))
        except ValueError:
            cause = f'"{cell:.40}" is not a number' if cell else "a value is missing"
            fix = "widen the program's format" if cell.startswith("*") else _PLAIN
            raise ValueError(f"line {line}, {name}: {cause}; {fix}") from None


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _splittings(lines: Sequence[str]) -> Iterator[tuple[int, str, list[str]]]:
    for at, line in enumerate(lines):
        for separator in _SEPARATORS:
            yield at, separator, _cells(line.lstrip("#% ").rstrip(), separator)


def _find(names: Sequence[str], cells: list[str]) -> dict[str, int]:
    """Letter case counts only where it must, as between a time `t` and a temperature `T`."""
    found = {}
    for name in names:
        same = [at for at, cell in enumerate(cells) if cell == name]
        alike = [at for at, c in enumerate(cells) if c.lower() == name.lower() and c not in names]
        if len(same or alike) > 1:
            raise ValueError(f'it has several columns "{name}"; keep one of them')
        if same or alike:
            found[name] = (same or alike)[0]
    return found

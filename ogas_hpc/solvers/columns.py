"""Columns of numbers in text files, as programs write them."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ogas_hpc.domain import Array

_SEPARATORS = (",", ";", "\t", "|", " ")
_LATEST_HEADER = 200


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
        raise ValueError(f"no line of this UTF-8 text names the columns {', '.join(names)}")
    _, at, separator, columns = max(headers, key=lambda header: header[:2])
    header = next(cells for _, each, cells in _splittings([lines[at]]) if each == separator)
    blank = f'{separator} \t"\x1a'  # A comment has a space after its #, unlike #DIV/0!
    rows = [line for line in lines[at + 1 :] if line.strip(blank)[:2] not in ("", "#", "# ")]
    text = re.sub(r"[dD](?=[-+\d])", "e", "\n".join(rows))  # Fortran's exponents.
    if separator != "," and "." not in text:
        text = text.replace(",", ".")
    rows = text.splitlines()
    widths = {
        len(row.split() if separator == " " else row.rstrip(f"{separator} ").split(separator))
        for row in rows
    }
    if not rows or max(widths) > len(header):
        raise ValueError(f"its rows do not match the {len(header)} columns of line {at + 1}")
    table = np.loadtxt(
        rows,
        delimiter=separator.strip(" ") or None,
        usecols=list(columns.values()),
        quotechar='"',
        comments=None,
        ndmin=2,
    )
    return dict(zip(columns, table.T, strict=True))


def _splittings(lines: Sequence[str]) -> Iterator[tuple[int, str, list[str]]]:
    for at, line in enumerate(lines):
        for separator in _SEPARATORS:
            words = line.lstrip("#% ").rstrip()
            cells = next(csv.reader([words], delimiter=separator, skipinitialspace=True), [])
            yield at, separator, [cell.strip() for cell in cells]


def _find(names: Sequence[str], cells: list[str]) -> dict[str, int]:
    """Letter case counts only where it must, as between a time `t` and a temperature `T`."""
    found = {}
    for name in names:
        same = [at for at, cell in enumerate(cells) if cell == name]
        alike = [at for at, c in enumerate(cells) if c.lower() == name.lower() and c not in names]
        if len(same or alike) > 1:
            raise ValueError(f'it has several columns "{name}"')
        if same or alike:
            found[name] = (same or alike)[0]
    return found

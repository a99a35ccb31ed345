"""Points that users give: a CSV file as spreadsheets save it, or words on a command line."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ogas_hpc.config.base import suggest
from ogas_hpc.config.table import find_header, number_in, places_of, read_table, rows_of
from ogas_hpc.domain import Array, CampaignError, Choice, Integer, Parameter, Point, Real, Space

_ROUNDING = 1e-9
"""A spreadsheet may round the end of a range outwards, by this share of it."""


class _Cell(NamedTuple):
    line: int
    column: str
    text: str

    def refuse(self, cause: str, fix: str) -> CampaignError:
        place = f"line {self.line}, " if self.line else ""
        return CampaignError(f'{place}{self.column}: "{self.text:.40}" {cause}', fix)


def read_design(file: Path, space: Space) -> Array:
    """Return the file's points, as rows of unit coordinates. Other columns are passed over."""
    columns = read_table(file, "data.design", lambda text: _columns(text, space, inside=True))
    return np.stack([_units(columns[name], kind) for name, kind in _column_names(space)], axis=1)


def read_points(file: Path, space: Space, key: str = "--points") -> list[Point]:
    """The file's points as they were typed, also those outside the space."""
    columns = read_table(file, key, lambda text: _columns(text, space, inside=False))
    return [
        _point(dict(zip(columns, row, strict=True)), space)
        for row in zip(*columns.values(), strict=True)
    ]


def typed_point(assignments: Sequence[str], space: Space) -> Point:
    """A point from `NAME=VALUE` words. A vector's numbers have commas between them."""
    point: Point = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.rpartition("="))
        if not equals or name not in space.parameters or name in point:
            fix = (
                suggest(name, space.parameters)
                if equals and name not in point
                else "give each parameter once"
            )
            raise CampaignError(f'"{assignment}" is not a new NAME=VALUE', fix, key="--point")
        kind = space.parameters[name]
        vector = isinstance(kind, Real) and kind.size
        cells = [
            _Cell(0, name, each.strip())
            for each in (text.strip("[]").split(",") if vector else [text])
        ]
        if not isinstance(kind, Choice) and "," in cells[0].text:
            raise cells[0].refuse("has a comma", "write decimals with a point, as in 0.5")
        values = _values(cells, kind, ".", inside=False)
        point[name] = values if vector else values[0]
    return point


def _point(row: dict[str, Any], space: Space) -> Point:
    return {
        name: row[name]
        if name in row
        else [row[column] for column, _ in _column_names(Space({name: kind}))]
        for name, kind in space.parameters.items()
    }


def _column_names(space: Space) -> Iterator[tuple[str, Parameter]]:
    """A column for each coordinate."""
    for name, kind in space.parameters.items():
        size = kind.size if isinstance(kind, Real) else None
        yield from ((f"{name}[{i}]", kind) for i in range(size)) if size else [(name, kind)]


def _columns(text: str, space: Space, inside: bool) -> dict[str, list[Any]]:
    if "\0" in text:
        raise CampaignError("it is a workbook, or is not UTF-8 text", "save it as CSV UTF-8")
    kinds = dict(_column_names(space))
    separator, header_line, header = find_header(text, list(kinds))
    places, width = places_of(header, list(kinds)), len(header)
    columns: dict[str, list[_Cell]] = {name: [] for name in kinds}
    for line, row in rows_of(text, separator):
        if line <= header_line or row == header:
            continue
        if any(row[width:]):
            cause = f"line {line} has {len(row)} cells, and the header {width}"
            raise CampaignError(cause, "name every column, and write decimals with a point")
        row += [""] * (width - len(row))
        for name, place in places.items():
            columns[name].append(_Cell(line, name, row[place]))
    if not all(columns.values()):
        raise CampaignError("it has a header but no points", "add a row for each point")
    numeric = {name: kind for name, kind in kinds.items() if not isinstance(kind, Choice)}
    mark = _decimal_mark([(c, kind) for n, kind in numeric.items() for c in columns[n]], separator)
    return {name: _values(columns[name], kind, mark, inside) for name, kind in kinds.items()}


def _fits(number: float | None, kind: Real | Integer) -> bool:
    slack = _ROUNDING * min(kind.high - kind.low, abs(number or 0))
    return number is not None and kind.low - slack <= number <= kind.high + slack


def _decimal_mark(cells: list[tuple[_Cell, Real | Integer]], separator: str) -> str:
    """One mark holds for the whole file. "1,234" is settled by the others, or by its range."""
    if separator == "," and not any("," in cell.text for cell, _ in cells):
        return "."
    read = {mark: [number_in(cell.text, mark) for cell, _ in cells] for mark in ".,"}
    faults = {
        mark: (
            numbers.count(None),
            sum(not _fits(number, kind) for number, (_, kind) in zip(numbers, cells, strict=True)),
        )
        for mark, numbers in read.items()
    }
    if faults["."] == faults[","] == (0, 0):
        for (cell, _), point, comma in zip(cells, read["."], read[","], strict=True):
            if point != comma:
                fix = "write one more decimal, or save it without thousands separators"
                raise cell.refuse(f"may be {point:g} or {comma:g}", fix)
    return min(faults, key=faults.__getitem__)


def _values(cells: list[_Cell], kind: Parameter, mark: str, inside: bool) -> list[Any]:
    if empty := next((cell for cell in cells if not cell.text), None):
        cause = f"line {empty.line} has no value for {empty.column}"
        raise CampaignError(cause, "fill it in, or remove the row")
    if isinstance(kind, Choice):
        return [_option(cell, kind) for cell in cells]
    values = []
    for cell in cells:
        if (number := number_in(cell.text, mark)) is None:
            raise cell.refuse("is not a number", f"write one such as 0{mark}5, or remove the row")
        if inside and not _fits(number, kind):
            cause = f"is outside the range [{kind.low:g}, {kind.high:g}]"
            raise cell.refuse(cause, "correct it, or widen the range in [space]")
        if isinstance(kind, Integer) and not number.is_integer():
            raise cell.refuse("is not a whole number", "correct it")
        number = min(max(number, kind.low), kind.high) if _fits(number, kind) else number
        values.append(int(number) if isinstance(kind, Integer) else number)
    return values


def _units(values: list[Any], kind: Parameter) -> Array:
    if isinstance(kind, Real):
        return _exact_units(np.array(values), kind)
    return np.concatenate([kind.unit(value) for value in values])


def _option(cell: _Cell, kind: Choice) -> Any:
    texts = {str(option): option for option in kind.options}
    for text in (cell.text, cell.text.removeprefix("'")):  # A quote keeps "-a" from being run.
        if text in texts:
            return texts[text]
    numbers = [number_in(cell.text, mark) for mark in ".,"]
    close = [
        option
        for text, option in texts.items()
        if text.casefold() == cell.text.casefold()
        or (
            not isinstance(option, str)
            and any(n is not None and math.isclose(n, option) for n in numbers)
        )
    ]
    if len(close) != 1:
        raise cell.refuse("is not one of the choices", suggest(cell.text, texts))
    return close[0]


def _exact_units(values: Array, kind: Real) -> Array:
    """Among neighbouring coordinates, those that give the solver the nearest to what was typed."""
    column = Real(kind.low, kind.high, kind.log, len(values))
    units = column.unit(values)
    near = np.clip([units + step * np.spacing(units) for step in (0, -1, 1, -2, 2, -3, 3)], 0, 1)
    misses = np.abs([column.value(row) - values for row in near])
    return np.asarray(near[misses.argmin(axis=0), np.arange(len(values))])

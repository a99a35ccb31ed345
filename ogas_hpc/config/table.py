"""CSV files as people and spreadsheets save them."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from ogas_hpc.domain import CampaignError

MAX_BYTES = 2**27
_SEPARATORS = ";\t|,"
"""The comma is last, so that a lone column may have decimal commas."""
_TITLE_ROWS = 50
_NUMERALS = {
    mark: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([\s'’{other}]\d{{3}})+|\d*)([{mark}]\d*)?(e[+-]?\d+)?\s*%?", re.I
    )
    for mark, other in (".,", ",.")
}
"""By decimal mark."""
Columns: TypeAlias = dict[str, list[Any]]


def read_table(file: Path, key: str, parse: Callable[[str], Columns]) -> Columns:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise CampaignError(f"it is larger than {MAX_BYTES >> 20} MiB", "list fewer points")
        # Notes in another encoding do no harm. A name or a choice in one is refused.
        text = unicodedata.normalize("NFC", data.decode("utf-8-sig", "replace"))
        return parse(text)
    except OSError as error:
        fault = CampaignError(f"it cannot be read: {error.strerror}", "correct the path")
    except csv.Error as error:
        fault = CampaignError(f"it is not CSV: {error}", "save it as CSV UTF-8")
    except CampaignError as error:
        fault = error
    fault.file, fault.key = file, key
    raise fault from None


def read_texts(file: Path, column: str, key: str) -> dict[str, list[str]]:
    """Every named column of a table that has `column`, as it was typed."""

    def parse(text: str) -> Columns:
        separator, first, header = find_header(text, [column])
        names = dict(enumerate(header)) | {places_of(header, [column])[column]: column}
        rows = [row for line, row in rows_of(text, separator) if line > first and row != header]
        return {n: ["".join(row[at : at + 1]) for row in rows] for at, n in names.items() if n}

    return read_table(file, key, parse)


def rows_of(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are neither empty nor comments, with their lines."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip().lstrip("\ufeff") for cell in row]
        if any(cells) and not (cells[0].startswith("# ") and not any(cells[1:])):
            yield reader.line_num, cells


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold().lstrip("#"))


def find_header(text: str, names: list[str]) -> tuple[str, int, list[str]]:
    """The separator and the row that name the most parameters."""
    wanted = {_plain(name) for name in names}

    def named(candidate: tuple[str, int, list[str]]) -> int:
        return len(wanted & {_plain(cell).removeprefix("point.") for cell in candidate[2]})

    candidates: list[tuple[str, int, list[str]]] = []
    for separator in _SEPARATORS:
        try:
            for line, row in itertools.islice(rows_of(text, separator), _TITLE_ROWS):
                candidates.append((separator, line, row))
        except csv.Error:
            continue  # With the wrong separator, a long line is one cell that is too large.
    if not candidates or not named(best := max(candidates, key=named)):
        fix = f"put a header above the rows, with: {', '.join(names):.200}"
        raise CampaignError("no row names the columns that are needed", fix)
    return best


def places_of(header: list[str], names: list[str]) -> dict[str, int]:
    """`point.NAME` comes first, as `ogas simulations` has columns of its own, such as `step`."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, cell in enumerate(header):
        exact.setdefault(cell, []).append(place)
        if cell.removeprefix("point.") not in names:
            loose.setdefault(_plain(cell), []).append(place)
    places = {}
    for name in names:
        found = next(
            filter(
                None, (exact.get(n, []) + loose.get(_plain(n), []) for n in (f"point.{name}", name))
            ),
            [],
        )
        if not found:
            spare = [cell for cell in header if cell and cell.removeprefix("point.") not in names]
            fix = (
                f"add it, or give that name to one of: {', '.join(spare):.200}"
                if spare
                else "add it"
            )
            raise CampaignError(f'it has no column "{name}"', fix)
        if len(found) > 1:
            raise CampaignError(f'it has {len(found)} columns "{name}"', "keep one of them")
        places[name] = found[0]
    return places


def number_in(text: str, mark: str) -> float | None:
    text = text.replace("−", "-")
    if not _NUMERALS[mark].fullmatch(text):
        return None
    digits = re.sub(rf"[^\d{mark}e+-]", "", text.lower()).replace(",", ".")
    try:
        return float(digits) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None

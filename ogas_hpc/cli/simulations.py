"""`ogas simulations`"""

import sys
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import msgspec
import typer

from ogas_hpc import solvers
from ogas_hpc.cli.common import AsJson, Directory, print_columns
from ogas_hpc.domain import Point, Space
from ogas_hpc.domain.levels import with_level
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.spreadsheet import write_csv

COLUMNS = ("id", "state", "source", "attempts", "step", "frames", "seconds", "failure", "detail")
Rows = Iterator[tuple[dict[str, Any], Point]]


def command(
    path: Directory,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
) -> None:
    """List the training simulations, in the order in which they were handed out."""
    if as_json and as_csv:
        raise typer.BadParameter("give --json or --csv, not both")
    directory = CampaignDirectory(path)
    rows = rows_of(directory)
    if as_json:
        _print_json(rows)
    elif as_csv:
        _print_csv(rows, _space(directory))
    else:
        _print_table(rows)


def rows_of(directory: CampaignDirectory) -> Rows:
    space, stopped = _space(directory), directory.status().ended
    for record in directory.simulations():
        row = {name: getattr(record, name) for name in COLUMNS}
        row |= {name: getattr(record, name) for name in ("start_time", "end_time", "log")}
        if stopped and record.state == "running":
            row["state"] = "interrupted"
        yield row, space.point(record.unit)


def _space(directory: CampaignDirectory) -> Space:
    return with_level(solvers.describe(directory.campaign)).space


def _print_json(rows: Rows) -> None:
    print("[", end="")
    for index, (row, point) in enumerate(rows):  # One at a time: points can be long.
        line = msgspec.json.encode(row | {"point": point}).decode()
        print(",\n" if index else "", line, sep="", end="")
    print("]")


def _print_csv(rows: Rows, space: Space) -> None:
    header = list(COLUMNS)
    for name, value in space.point(space.unit({})).items():
        suffixes = [f"[{i}]" for i in range(len(value))] if isinstance(value, list) else [""]
        header += [f"point.{name}{suffix}" for suffix in suffixes]
    write_csv(sys.stdout, [header])
    for row, point in rows:
        cells: list[Any] = []
        for value in (*map(row.get, COLUMNS), *point.values()):
            cells += value if isinstance(value, list) else [value]
        write_csv(sys.stdout, [cells])


def _print_table(rows: Rows) -> None:
    table: list[Sequence[str]] = [(*COLUMNS[:4], "point")]
    for row, point in rows:
        words = " ".join(f"{name}={_brief(value)}" for name, value in point.items())
        if row["failure"]:
            last_line = row["detail"].strip().rpartition("\n")[2]
            words += f"  ({row['failure']}: {last_line})"
        table.append([*(str(row[name]) for name in COLUMNS[:4]), words])
    print_columns(table)


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return f"[{len(value)} numbers]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)

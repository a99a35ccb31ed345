"""Arguments and output that several commands share."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's directory.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def shown(path: Path) -> str:
    """A path that can be pasted into a shell, relative if it is under the current folder."""
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def print_columns(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())

"""`ogas import`"""

from pathlib import Path
from typing import Annotated

import typer

from ogas_hpc.cli.common import print_columns
from ogas_hpc.domain import Parameter, Real
from ogas_hpc.store.foreign import Choices
from ogas_hpc.store.importing import import_runs

Names = list[str] | None


def command(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="SOURCE...", help="HDF5 files, Zarr groups, or folders of them."),
    ],
    target: Annotated[Path, typer.Option("--to", metavar="ARCHIVE", help="A new name.zarr.")],
    validation: Annotated[
        list[Path] | None,
        typer.Option(metavar="SOURCE", help="Runs to hold out. May be repeated."),
    ] = None,
    field: Annotated[
        Names, typer.Option(metavar="NAME", help="An array to learn. By default, the largest.")
    ] = None,
    parameter: Annotated[
        Names, typer.Option(metavar="NAME", help="An array or attribute that tells runs apart.")
    ] = None,
    axes: Annotated[
        str,
        typer.Option(
            metavar="LETTERS",
            help="The fields' axes, such as stxyc: simulation, time, x, y, z, channel.",
        ),
    ] = "",
    periodic: Annotated[bool, typer.Option("--periodic", help="The grid wraps around.")] = False,
) -> None:
    """Copy existing runs into an archive, for data.replay. The Well's files need no options."""
    choices = Choices(field or (), parameter or (), axes.lower())
    problem = import_runs(sources, validation or (), target, choices, periodic, print)
    assert problem.shape
    grid = " x ".join(map(str, problem.shape[1:]))
    rows = [
        ("problem", f"{problem.kind}, on a {'periodic ' * problem.periodic}grid of {grid}"),
        ("fields", ", ".join(problem.fields)),
        *((name, _span(kind)) for name, kind in problem.space.parameters.items()),
    ]
    print_columns(
        rows
        if problem.space.parameters
        else [*rows, ("parameters", "none that vary; name any with --parameter")]
    )
    print(f"To train on it, name {target} as data.replay in a campaign file.")


def _span(kind: Parameter) -> str:
    if isinstance(kind, Real):
        return f"{kind.low:g} to {kind.high:g}" + ", logarithmic" * kind.log
    return ", ".join(map(str, getattr(kind, "options", ())))

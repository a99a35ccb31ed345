"""`ogas import`"""

from pathlib import Path
from typing import Annotated

import typer

from ogas_hpc.cli.common import print_columns
from ogas_hpc.config.program import ProgramSettings
from ogas_hpc.domain import CampaignError, Parameter, Real
from ogas_hpc.solvers.importing import import_meshes
from ogas_hpc.solvers.meshes import in_words
from ogas_hpc.store.foreign import Choices
from ogas_hpc.store.importing import import_runs

Names = list[str] | None


def command(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE...",
            help="HDF5 files, Zarr groups, or folders of them; or a CSV table of runs on meshes.",
        ),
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
    coordinate: Annotated[
        Names,
        typer.Option(metavar="NAME", help="On meshes: places the points. By default x, y, z."),
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="NAME", help="On meshes: the volumes or areas.")
    ] = None,
    feature: Annotated[Names, typer.Option(metavar="NAME", help="On meshes: an input.")] = None,
    region: Annotated[
        Names, typer.Option(metavar="NAME", help="On meshes: not zero in a region.")
    ] = None,
) -> None:
    """Copy existing runs into an archive, for data.replay. The Well's files need no options."""
    held_out, parameters = validation or (), parameter or ()
    tables = {source.suffix.lower() in (".csv", ".tsv") for source in (*sources, *held_out)}
    if tables == {True}:
        if not field or len(coordinate or ()) > 3:
            cause = "runs on meshes need their fields named, and 3 coordinates at most"
            raise CampaignError(cause, "write, say, --field p --field U.x")
        settings = ProgramSettings.model_construct(
            mesh=True,
            fields=list(dict.fromkeys(field)),
            coordinates=coordinate or list("xyz"),
            weights=weights,
            features=feature or [],
            regions=region or [],
        )
        problem = import_meshes(sources, held_out, target, settings, parameters, print)
    elif True in tables or coordinate or weights or feature or region:
        cause = "runs on meshes are imported from CSV tables, and from nothing else"
        raise CampaignError(cause, 'list their files in a column "file", beside their parameters')
    else:
        choices = Choices(field or (), parameters, axes.lower())
        problem = import_runs(sources, held_out, target, choices, periodic, print)
    assert problem.shape
    grid = f"a {'periodic ' * problem.periodic}grid of {' x '.join(map(str, problem.shape[1:]))}"
    rows = [
        ("problem", f"{problem.kind}, on {in_words(problem.mesh) if problem.mesh else grid}"),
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

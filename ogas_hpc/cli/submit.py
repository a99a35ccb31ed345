"""`ogas-submit`"""

from pathlib import Path
from typing import Annotated

import typer

from ogas_hpc.cli.common import Overrides


def command(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="The campaign file.")] = None,
    path: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="A new or empty folder. By default, runs/NAME."),
    ] = None,
    resume: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Continue a campaign from its newest whole checkpoint."),
    ] = None,
    overrides: Overrides = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Show progress, and exit 0 only if it finishes.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the scripts and the cost; submit nothing.")
    ] = False,
) -> None:
    """Check a campaign and submit its jobs."""
    from ogas_hpc.cli import launcher  # Not above: it would slow --help down.

    if file and not resume:
        directory = launcher.start(file, path, overrides or [], dry_run)
    elif resume and not (file or path):
        directory = launcher.resume(resume, overrides or [], dry_run)
    else:
        raise typer.BadParameter("give either FILE, with --dir if you like, or --resume DIR")
    if directory and wait:
        from ogas_hpc.cli.watch import watch

        raise typer.Exit(watch(directory))

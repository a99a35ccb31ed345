"""`ogas predict`"""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from ogas_hpc.cli.common import Directory, print_columns, shown
from ogas_hpc.cli.trained import Steps, open_surrogate
from ogas_hpc.config.design import read_points, typed_point
from ogas_hpc.domain import CampaignError, Point, Problem, Space
from ogas_hpc.shipping.cases import Case, cases_in
from ogas_hpc.shipping.outputs import Piece, one_by_one, table, writer_of
from ogas_hpc.store.directory import CampaignDirectory

_PRINTED = 20


def command(
    path: Directory,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .npz, .zarr, .vtu or .csv.")
    ],
    point: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A parameter. May be repeated.")
    ] = None,
    points: Annotated[Path | None, typer.Option(metavar="FILE", help="A CSV of points.")] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--input",
            metavar="FILE",
            help="A .npy, .npz or VTK file with the state or mesh; {row} stands for the point's"
            " number from 0. A transient problem without one starts from the solver's first frame.",
        ),
    ] = None,
    steps: Steps = None,
    level: Annotated[float | None, typer.Option(help="Add a band, such as 0.9.")] = None,
    band: Annotated[str, typer.Option(help="field, pointwise, or a quantity.")] = "field",
) -> None:
    """Write the newest surrogate's predictions at one point, or at many."""
    write = writer_of(output)
    if any(output.resolve() == Path(each).resolve() for each in (points, start) if each):
        raise CampaignError("it is also an input", "choose another name", file=output)
    surrogate = open_surrogate(path, steps)

    from ogas_hpc.shipping.parameters import told
    from ogas_hpc.shipping.predicting import Predictor, solvers_start
    from ogas_hpc.surrogates.bands import Wish

    problem, campaign = surrogate.problem, CampaignDirectory(path).relocated()
    _refuse_misfits(problem, surrogate.quantities.names, output, start, band)
    from_solver = problem.kind == "transient" and not start
    if from_solver and campaign.replay_only:
        raise CampaignError("there is no solver to start from", "give a state with --input")
    space = problem.space if from_solver else told(problem)
    listed = _points(problem, space, point or [], points)
    predictor = Predictor(surrogate, space, Wish(level, band, None, steps))
    heading = predictor.heading(len(listed) if points else None)
    printed: list[Piece] = []

    def noted(pieces: Iterable[Piece]) -> Iterator[Piece]:
        for piece in pieces:
            failed, wanted = predictor.unmeasured, surrogate.quantities.names
            if output.suffix.lower() == ".csv" and len(failed) == len(wanted):
                raise failed[wanted[0]]
            if len(listed) <= _PRINTED and len(failed) < len(wanted) and not steps:
                printed.append(piece)
            yield piece

    case: Case | Callable[[int, Point], Case] = Case()
    if from_solver:
        case = solvers_start(campaign, surrogate)
    elif start:
        case = cases_in(start, problem, campaign)
    if problem.mesh and points and not isinstance(case, Case):
        write = one_by_one(write)  # Meshes differ in size, so they cannot share an array.
    files = write(output, heading, noted(predictor.pieces(listed, case)))
    more = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
    print(f"Wrote {shown(files[0].absolute())}{more}, from step {surrogate.step:,}")
    cells = table(heading, printed)
    print_columns(
        ([f"{c:.6g}" if isinstance(c, float) else str(c) for c in row] for row in cells), "  "
    )
    if predictor.unguaranteed:
        print(
            f"{predictor.unguaranteed:,} of {len(listed):,} bands have no guarantee",
            file=sys.stderr,
        )
    for name, error in predictor.unmeasured.items():
        print(f"no {name}: {error.cause}; {error.fix}", file=sys.stderr)
    for caveat in predictor.caveats:
        print(caveat, file=sys.stderr)


def _points(problem: Problem, space: Space, words: list[str], file: Path | None) -> list[Point]:
    """Words fill in what the file's rows leave out."""
    typed = typed_point(words, problem.space)
    missing = Space({name: kind for name, kind in space.parameters.items() if name not in typed})
    if file and not missing.parameters:
        cause = "the prediction depends on no parameter that is left to read from it"
        raise CampaignError(cause, "leave out --points, or some --point", file=file)
    if not file and missing.parameters:
        cause = f"the point has no {', '.join(missing.parameters):.200}"
        raise CampaignError(cause, "give each as --point NAME=VALUE, or in a file with --points")
    return [row | typed for row in read_points(file, missing)] if file else [typed]


def _refuse_misfits(
    problem: Problem, quantities: tuple[str, ...], output: Path, start: str | None, band: str
) -> None:
    if problem.kind == "steady" and bool(problem.mesh) != bool(start):
        if start:
            raise CampaignError("a steady grid has no state or mesh", "leave out --input")
        raise CampaignError("the surrogate needs a mesh to predict on", "give one with --input")
    if output.suffix.lower() == ".csv" and not quantities:
        cause = "a CSV holds integrated quantities, and the campaign has none"
        raise CampaignError(cause, "write fields to a .npz, .zarr or .vtu file", file=output)
    if output.suffix.lower() == ".vtu" and band in quantities:
        raise CampaignError("a quantity's band is not a field", "write a .csv file", file=output)

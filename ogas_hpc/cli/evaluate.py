"""`ogas evaluate`"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from ogas_hpc.cli.common import AsJson, Directory, print_columns
from ogas_hpc.cli.trained import open_surrogate
from ogas_hpc.cli.uncertainty import print_uncertainty
from ogas_hpc.config.quantities import QuantitySettings
from ogas_hpc.config.references import is_reference, split_reference
from ogas_hpc.domain import CampaignError, Evaluation, Problem, Shape, Space, State
from ogas_hpc.store.directory import GENERATED, VALIDATION, CampaignDirectory
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.store.parts import Part

STATISTICS = ("mean", "std", "p99", "max")


def command(
    path: Directory,
    on: Annotated[
        str,
        typer.Option(
            metavar="SET",
            help="validation, generated, or the folder of another campaign or held-out set.",
        ),
    ] = VALIDATION,
    as_json: AsJson = False,
) -> None:
    """Show the normalised RMSE of the newest surrogate on held-out simulations."""
    directory = CampaignDirectory(path)
    status = directory.status()
    final = status.evaluation if status.state == "finished" and on == VALIDATION else None
    evaluation = final if final and final.simulations else _measure(directory, on)
    if as_json:
        print(msgspec.json.encode(evaluation).decode())
    else:
        _print(evaluation)


def _measure(directory: CampaignDirectory, on: str) -> Evaluation:
    directory.campaign = directory.relocated()
    folder, count = _find_set(directory, on)
    held_out = HeldOut(folder)
    done, failed = ({n for n in ids if count is None or n < count} for ids in held_out.ended())
    if not done:
        fix = "wait for them, or name another set with --on"
        raise CampaignError("it holds no held-out simulations", fix, file=folder)

    surrogate = open_surrogate(directory.path)

    from ogas_hpc.training.assessment.evaluation import evaluate

    run = next(held_out.trajectories(count))
    _check_fit(surrogate.problem, folder, run.frames.shape[1 : 2 if run.meshes else None])
    surrogate.quantities = surrogate.quantities.only(*_at_hand(surrogate.quantities.settings))
    evaluation = evaluate(surrogate, held_out.trajectories(count), rollout=True, coverage=True)
    return msgspec.structs.replace(evaluation, failed=len(failed))


def _at_hand(quantities: Mapping[str, QuantitySettings]) -> Iterator[str]:
    """A campaign may have been copied without the files of some quantities."""
    for name, each in quantities.items():
        references = filter(is_reference, map(str, each.model_dump().values()))
        if missing := [file for file, _ in map(split_reference, references) if not file.is_file()]:
            print(f"no {name}: {missing[0]} is not there; put it back", file=sys.stderr)
        else:
            yield name


def _check_fit(problem: Problem, folder: Path, shape: Shape) -> None:
    """A set holds unit coordinates, which mean something else in another space."""
    made_for = Part(folder / "problem.zarr").read()
    made_for["space"] = [*msgspec.json.decode(made_for["space"], type=Space).parameters.items()]
    ours: State = {"space": [*problem.space.parameters.items()], "kind": problem.kind}
    if not is_reference(problem.name):
        ours["solver"] = problem.name
    differences = [key for key in ours if made_for.get(key) != ours[key]]
    if differences := differences + ["grid"] * (shape != problem.shape):
        cause = f"this set is of another problem: they differ in {', '.join(differences)}"
        raise CampaignError(cause, "name a set of the surrogate's own problem", file=folder)


def _find_set(directory: CampaignDirectory, on: str) -> tuple[Path, int | None]:
    """The set's folder, and how many of it count: a shared set may have grown."""
    if on == VALIDATION:
        return directory.held_out(on), directory.campaign.validation.simulations
    if on == GENERATED:
        return directory.held_out(on), None
    if (Path(on) / "campaign.json").exists():
        return _find_set(CampaignDirectory(on), VALIDATION)
    return Path(on), None


def _print(evaluation: Evaluation) -> None:
    failed = f" ({evaluation.failed} more failed)" if evaluation.failed else ""
    print(
        f"Normalised RMSE at step {evaluation.step:,},"
        f" over {evaluation.simulations:,} held-out simulations{failed}"
    )
    print_columns(
        [
            ("", *STATISTICS),
            ("solver's units", *(f"{getattr(evaluation, name):.3g}" for name in STATISTICS)),
            ("standardised", *(f"{evaluation.standardised[name]:.3g}" for name in STATISTICS)),
            ("baseline", f"{evaluation.persistence:.3g}", "", "", ""),
        ],
        indent="  ",
    )
    if evaluation.quantities:
        print("Relative error of integrated quantities")
        named = [
            (
                name,
                *(f"{error:.2%}" for error in (each.mean, each.p99, each.max)),
                f"{each.rmse:.3g}",
            )
            for name, each in evaluation.quantities.items()
        ]
        print_columns([("", "mean", "p99", "max", "RMSE, absolute"), *named], indent="  ")
    if evaluation.uncertainty:
        print_uncertainty(evaluation.uncertainty)
    if errors := evaluation.rollout:
        lengths = sorted({*(n for n in (1, 2, 5, 10, 20, 50) if n < len(errors)), len(errors)})
        print("Mean error of a rollout")
        rows = [
            ("steps", *map(str, lengths)),
            ("error", *(f"{errors[n - 1]:.3g}" for n in lengths)),
        ]
        print_columns(rows, indent="  ")

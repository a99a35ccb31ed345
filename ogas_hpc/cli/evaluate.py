"""`ogas evaluate`"""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from ogas_hpc.cli.common import AsJson, Directory, print_columns
from ogas_hpc.config import relocate
from ogas_hpc.config.references import is_reference
from ogas_hpc.domain import CampaignError, Evaluation
from ogas_hpc.store.directory import GENERATED, VALIDATION, CampaignDirectory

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
    from ogas_hpc.store.held_out import HeldOut  # These take seconds to import.
    from ogas_hpc.surrogates import load
    from ogas_hpc.training.evaluation import evaluate

    campaign = relocate(directory.campaign, directory.origin, directory.path)
    directory.campaign = campaign
    folder, count = _find_set(directory, on)
    held_out = HeldOut(folder)
    done, failed = ({n for n in ids if count is None or n < count} for ids in held_out.ended())
    if not done:
        fix = "wait for them, or name another set with --on"
        raise CampaignError("it holds no held-out simulations", fix, file=folder)
    model = campaign.surrogate.model
    surrogate = load(directory.path, model=model if is_reference(model) else None)
    evaluation = evaluate(surrogate, held_out.trajectories(count), rollout=True)
    return msgspec.structs.replace(evaluation, failed=len(failed))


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
    if errors := evaluation.rollout:
        lengths = sorted({*(n for n in (1, 2, 5, 10, 20, 50) if n < len(errors)), len(errors)})
        print("Mean error of a rollout")
        rows = [
            ("steps", *map(str, lengths)),
            ("error", *(f"{errors[n - 1]:.3g}" for n in lengths)),
        ]
        print_columns(rows, indent="  ")

"""Starting and resuming campaigns. Nothing is queued or written until every check has passed."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ogas_hpc.cli.common import shown
from ogas_hpc.cli.plan import print_lists, print_plan
from ogas_hpc.config import read_campaign, revise
from ogas_hpc.config.layers import Table
from ogas_hpc.coordinator.admission import admit
from ogas_hpc.coordinator.endings import cancel
from ogas_hpc.coordinator.listing import with_lists
from ogas_hpc.coordinator.overview import overview
from ogas_hpc.coordinator.starting import begin, begin_again
from ogas_hpc.domain import TRAINING, CampaignError
from ogas_hpc.store.archive import find_archive
from ogas_hpc.store.checkpoints import Checkpoint, Damage
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.lists import read_lists


def start(
    file: Path,
    path: Path | None,
    overrides: Sequence[str],
    dry_run: bool,
    table: Table | None = None,
) -> CampaignDirectory | None:
    """A script's `table` stands in for the file's contents."""
    campaign, lists = with_lists(read_campaign(file, overrides, table))
    campaign = admit(campaign, file)
    existed = path is not None and path.exists()
    if path and existed and (path.is_file() or any(path.iterdir())):
        raise _taken(path.absolute())
    path = (path or _first_free(file.stem, claim=not dry_run)).absolute()
    print_lists(campaign, lists)
    if dry_run:
        print_plan(path, campaign)
        return None
    try:
        directory = begin(path, campaign, lists)
    except FileExistsError:
        raise _taken(path) from None  # Another submission got there first, so it is not ours.
    except BaseException:
        if not existed:
            with suppress(OSError):  # We may have made it, to claim its name.
                path.rmdir()
        raise
    _announce(directory)
    return directory


def resume(path: Path, overrides: Sequence[str], dry_run: bool) -> CampaignDirectory | None:
    directory = CampaignDirectory(path)
    stored = campaign = directory.relocated()
    status, jobs = overview(directory)
    if trainer := next((job for job in jobs if job.role == "trainer" and job.alive), None):
        cause = f"its trainer job {trainer.id} is still {trainer.state}"
        fix = f"let it end, or stop it with: ogas cancel {shown(directory.path)}"
        raise CampaignError(cause, fix, file=path)
    checkpoint, damaged = _starting_point(directory)
    step = checkpoint.step if checkpoint else 0
    complete = status.state == "finished" and step == stored.budget.steps and not damaged
    if overrides or not complete:
        issued = checkpoint.read("ledger")["ledger"]["next_id"] if checkpoint else 0
        spent = {"steps": step, "simulations": issued}
        if stored.budget.solver_time:
            del spent["simulations"]
        campaign = revise(stored, overrides, spent)
    if complete and (campaign.budget, campaign.calibration) == (stored.budget, stored.calibration):
        print(f"It has finished, at step {step}. To go on, raise its budget with --set.")
        return None
    campaign = admit(campaign, path, directory.journal())
    listed = read_lists(directory.path, campaign.data.listed).get(TRAINING)
    if campaign.data.replay and listed and listed.row(status.simulations.done) is not None:
        find_archive(Path(campaign.data.replay))
    if checkpoint:
        print(f"Resuming from step {step} ({checkpoint.path.relative_to(directory.path)}).")
    else:
        print("Resuming from step 0: no checkpoint was made.")
    if dry_run:
        print_plan(directory.path, campaign)
        return None
    if any(job.alive for job in jobs):
        cancel(directory)
    begin_again(directory, campaign, status)
    _announce(directory)
    return directory


def _starting_point(directory: CampaignDirectory) -> tuple[Checkpoint | None, list[Damage]]:
    checkpoint, damaged = directory.checkpoints.newest_whole()
    for damage in damaged:
        print(f"Passing over {damage.path.relative_to(directory.path)}, damaged: {damage.cause}")
    made = directory.status().state == "finished" or any(directory.checkpoints.folder.glob("step*"))
    if made and not checkpoint:
        raise CampaignError(
            "none of its checkpoints is whole",
            "restore one from a copy, or submit the campaign file to a new directory",
            file=directory.path,
        )
    return checkpoint, damaged


def _first_free(stem: str, claim: bool) -> Path:
    """Making the folder is what claims it, so that submissions can run side by side."""
    path, numbers = Path("runs", stem), itertools.count(2)
    if claim:
        path.parent.mkdir(exist_ok=True)
    while True:
        with suppress(FileExistsError):
            if claim:
                path.mkdir()
            if claim or not path.exists():
                return path
        path = Path("runs", f"{stem}-{next(numbers)}")


def _taken(path: Path) -> CampaignError:
    if (path / "campaign.json").exists():
        cause = "it already holds a campaign"
        fix = f"choose another, or continue that one with: ogas-submit --resume {shown(path)}"
    else:
        cause, fix = "it already holds other files", "choose a new or empty folder"
    return CampaignError(cause, fix, file=path, key="--dir")


def _announce(directory: CampaignDirectory) -> None:
    where = "to Slurm" if directory.campaign.cluster.scheduler == "slurm" else "on this machine"
    print(f"Submitted {where}. See how it goes with: ogas status {shown(directory.path)}")

"""Starting and resuming campaigns. Nothing is queued or written until every check has passed."""

import itertools
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ogas_hpc.cli.common import print_columns, shown
from ogas_hpc.config import Campaign, read_campaign, revise
from ogas_hpc.coordinator.admission import admit
from ogas_hpc.coordinator.listing import with_lists
from ogas_hpc.coordinator.overview import cancel, overview
from ogas_hpc.domain import TRAINING, CampaignError
from ogas_hpc.schedulers import Planned, launch, plan
from ogas_hpc.store.archive import find_archive
from ogas_hpc.store.checkpoints import Checkpoint, Damage
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.lists import Listed, read_lists, write_lists


def start(
    file: Path, path: Path | None, overrides: Sequence[str], dry_run: bool
) -> CampaignDirectory | None:
    campaign, lists = with_lists(read_campaign(file, overrides))
    campaign = admit(campaign, file)
    existed = path is not None and path.exists()
    if path and existed and (path.is_file() or any(path.iterdir())):
        raise _taken(path.absolute())
    path = (path or _first_free(file.stem, claim=not dry_run)).absolute()
    _print_lists(campaign, lists)
    if dry_run:
        _print_plan(path, campaign)
        return None
    try:
        directory = CampaignDirectory.create(path, campaign, file)
        write_lists(path, lists)
        launch(path, campaign)
    except FileExistsError:
        raise _taken(path) from None  # Another submission got there first, so it is not ours.
    except BaseException:
        _clear(path, keep=existed)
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
        _print_plan(directory.path, campaign)
        return None
    if any(job.alive for job in jobs):
        cancel(directory)
    directory.source = Path(campaign.file or directory.source)
    directory.reopen(campaign)
    try:
        launch(directory.path, campaign)
    except BaseException:
        directory.reopen(stored)
        directory.write_status(status)
        raise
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


def _clear(path: Path, keep: bool) -> None:
    """Take back a refused submission. The folder was new or empty."""
    with suppress(OSError):
        for entry in path.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        if not keep:
            path.rmdir()


def _announce(directory: CampaignDirectory) -> None:
    where = "to Slurm" if directory.campaign.cluster.scheduler == "slurm" else "on this machine"
    print(f"Submitted {where}. See how it goes with: ogas status {shown(directory.path)}")


def _print_lists(campaign: Campaign, lists: dict[str, Listed]) -> None:
    if listed := lists.get(TRAINING):
        budget, replayed = campaign.budget.simulations, len(listed.rows)
        if campaign.replay_only:
            held_out = campaign.validation.simulations
            print(
                f"The archive has {replayed:,} simulations to train on and {held_out:,} held out."
                f" The budget of {budget:,} is {budget / replayed:.3g} times that."
            )
        else:
            whole = "the" if campaign.budget.solver_time else f"{budget:,}"
            print(
                f"Of {whole} simulations, {replayed:,} come from an archive,"
                f" {len(listed.units) - replayed:,} from a design, and the rest from the sampler."
            )


def _print_plan(path: Path, campaign: Campaign) -> None:
    planned = plan(path, campaign, Path(campaign.file))
    for job in planned:
        print(f"# ---- {_label(job)} ----\n{job.script.rstrip()}\n")
    rows = [("role", "jobs", "CPU hours", "GPU hours", "")]
    for per_hour, span in ((False, "up to the time limit"), (True, "for each hour of running")):
        if jobs := [job for job in planned if job.per_hour == per_hour]:
            rows += [(_label(job), *_cost([job]), "") for job in jobs]
            rows.append(("total", *_cost(jobs), span))
    print_columns(rows)
    print("Nothing was submitted.")


def _label(job: Planned) -> str:
    return f"{job.role} ({job.pool})" if job.pool else job.role


def _cost(jobs: Sequence[Planned]) -> tuple[str, str, str]:
    cpu, gpu = sum(job.cpu_hours for job in jobs), sum(job.gpu_hours for job in jobs)
    return str(sum(job.count for job in jobs)), f"{cpu:,.1f}", f"{gpu:,.1f}"

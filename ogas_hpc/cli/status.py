"""`ogas status`"""

from collections.abc import Sequence

import msgspec

from ogas_hpc.cli.common import AsJson, Directory, print_columns, shown
from ogas_hpc.cli.summary import details, headline, progress
from ogas_hpc.coordinator.overview import overview
from ogas_hpc.domain import Status
from ogas_hpc.schedulers import Job
from ogas_hpc.schedulers.steps import scancel_id
from ogas_hpc.store.directory import CampaignDirectory


def command(path: Directory, as_json: AsJson = False) -> None:
    """Show a campaign's progress, its jobs, the hours spent and, if nothing moves, why."""
    directory = CampaignDirectory(path)
    status, jobs = overview(directory)
    if as_json:
        checkpoints = [one.relative_to(directory.path) for one in directory.checkpoints.paths()]
        jobs = [msgspec.structs.replace(job, id=scancel_id(directory.path, job)) for job in jobs]
        more = {"jobs": jobs, "checkpoints": checkpoints}
        print(msgspec.json.encode(msgspec.structs.asdict(status) | more, enc_hook=str).decode())
    else:
        print_status(directory, status, jobs)


def print_status(directory: CampaignDirectory, status: Status, jobs: Sequence[Job]) -> None:
    print(f"{shown(directory.path)}: {headline(status)}")
    rows = [(label, words) for label, _, _, words in progress(status)] + [*details(status, jobs)]
    if checkpoints := directory.checkpoints.paths():
        rows.append(("checkpoint", str(checkpoints[-1].relative_to(directory.path))))
    print_columns(rows, indent="  ")
    if status.log:
        print(f"\n{status.log}\n")
    if status.ended and status.state != "finished":
        print(f"To continue: ogas-submit --resume {shown(directory.path)}")

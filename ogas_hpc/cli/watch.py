"""`ogas-submit --wait`"""

import sys
import time

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ogas_hpc.cli.common import shown
from ogas_hpc.cli.status import print_status
from ogas_hpc.cli.summary import details, headline, progress
from ogas_hpc.cli.views import Views, views
from ogas_hpc.coordinator.endings import cancel
from ogas_hpc.coordinator.overview import overview
from ogas_hpc.domain import Status
from ogas_hpc.schedulers import Job
from ogas_hpc.store.directory import CampaignDirectory

LINE_SECONDS = 30
INTERRUPTED = 130


def watch(directory: CampaignDirectory) -> int:
    """Show progress until the campaign and its jobs have ended. Return the exit status."""
    show = _show_live if sys.stdout.isatty() else _show_lines
    try:
        status, jobs = show(views(directory))
    except KeyboardInterrupt:
        _leave(directory)
        return INTERRUPTED
    print_status(directory, status, jobs)
    return 0 if status.state == "finished" else 1


def render(status: Status) -> Group:
    bars, rest = Table.grid(padding=(0, 2)), Table.grid(padding=(0, 2))
    for table in (bars, rest):
        table.add_column(width=11)
    for label, amount, total, words in progress(status):
        bars.add_row(label, ProgressBar(total, amount, width=30), Text(words))
    for label, words in details(status, jobs=()):  # Their states are a whole poll old.
        rest.add_row(label, Text(words))
    return Group(Text(headline(status), style="bold"), bars, rest)


def _show_live(views: Views) -> tuple[Status, list[Job]]:
    with Live(console=Console(), auto_refresh=False, transient=True) as live:
        for view in views:
            live.update(render(view[0]), refresh=True)
    return view


def _show_lines(views: Views) -> tuple[Status, list[Job]]:
    """Print each change of state at once, and progress now and then."""
    state, printed, since = "", "", 0.0
    for view in views:
        status, _ = view
        amounts = (f"{label} {words}" for label, _, _, words in progress(status))
        line = "; ".join([headline(status), *amounts])
        if status.state != state or (line != printed and time.monotonic() - since > LINE_SECONDS):
            print(time.strftime("%H:%M:%S"), line, flush=True)
            state, printed, since = status.state, line, time.monotonic()
    return view


def _leave(directory: CampaignDirectory) -> None:
    name = shown(directory.path)
    if directory.campaign.cluster.scheduler == "slurm":
        print(f"\nDetached: the campaign goes on. To stop it: ogas cancel {name}")
    else:
        print("\nTaking a checkpoint and stopping.", flush=True)
        cancel(directory)
        print_status(directory, *overview(directory))

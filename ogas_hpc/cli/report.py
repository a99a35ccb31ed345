"""`ogas report`"""

from ogas_hpc.cli.common import Directory, shown
from ogas_hpc.report import write_report
from ogas_hpc.store.directory import CampaignDirectory


def command(path: Directory) -> None:
    """Write DIR/report.html: one page, which works offline, for a campaign in any state."""
    directory = CampaignDirectory(path)
    file = directory.path / "report.html"
    print(write_report(directory, file))
    print(f"The report is in {shown(file)}")

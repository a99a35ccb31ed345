"""The commands that start and follow a campaign, for scripts and notebooks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ogas_hpc.cli import launcher
from ogas_hpc.cli.simulations import rows_of
from ogas_hpc.cli.views import views
from ogas_hpc.config.layers import Table
from ogas_hpc.coordinator.endings import cancel
from ogas_hpc.coordinator.overview import overview
from ogas_hpc.domain import Status
from ogas_hpc.store.directory import CampaignDirectory


class Handle:
    """A campaign, whoever submitted it. It goes on when this process ends."""

    def __init__(self, directory: Path | str) -> None:
        self.path = CampaignDirectory(directory).path

    def __repr__(self) -> str:
        return f"ogas_hpc.attach({str(self.path)!r})"

    def status(self) -> Status:
        return overview(self._directory)[0]

    def simulations(self) -> list[dict[str, Any]]:
        return [row | {"point": point} for row, point in rows_of(self._directory)]

    def follow(self) -> Iterator[Status]:
        """Yield each new status, until the campaign and its jobs have ended."""
        last = None
        for status, _ in views(self._directory):
            if status != last:
                yield (last := status)

    def wait(self) -> Status:
        """Return the last status. Its `state` says whether the campaign finished."""
        for _ in views(self._directory):
            pass
        return self.status()

    def cancel(self) -> None:
        cancel(self._directory)

    def resume(self, overrides: Sequence[str] = ()) -> None:
        launcher.resume(self.path, _listed(overrides), dry_run=False)

    @property
    def _directory(self) -> CampaignDirectory:
        return CampaignDirectory(self.path)  # Anew, since a resume changes its settings.


def submit(
    campaign: Path | str | Table, directory: Path | str | None = None, overrides: Sequence[str] = ()
) -> Handle:
    """Check and submit a campaign file, or a dict of its keys. Overrides are "KEY=VALUE"."""
    file, table = ("campaign", campaign) if isinstance(campaign, dict) else (campaign, None)
    path = Path(directory) if directory else None
    started = launcher.start(Path(file), path, _listed(overrides), dry_run=False, table=table)
    assert started
    return Handle(started.path)


def _listed(overrides: Sequence[str]) -> Sequence[str]:
    return [overrides] if isinstance(overrides, str) else overrides

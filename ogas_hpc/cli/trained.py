"""Opening a campaign's surrogate, for the commands that run it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ogas_hpc.domain import CampaignError
from ogas_hpc.store.directory import CampaignDirectory

if TYPE_CHECKING:
    from ogas_hpc.surrogates import Surrogate

Steps = Annotated[int | None, typer.Option(min=1, help="Roll out this many frames.")]


def open_surrogate(path: Path, steps: int | None = None) -> "Surrogate":
    campaign = CampaignDirectory(path).campaign
    if steps and campaign.problem.kind == "steady":
        raise CampaignError("a steady problem has no time to roll out", "leave out --steps")

    from ogas_hpc.surrogates import load  # Last, since torch takes seconds to import.

    return load(path)

"""From a campaign file to a checked `Campaign`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

from ogas_hpc.config.campaign import Campaign
from ogas_hpc.config.checks import broken_references, conflicts
from ogas_hpc.config.faults import Faults, explain
from ogas_hpc.config.layers import (
    Layer,
    Table,
    file_layer,
    lookup,
    merge,
    override_layer,
    preset_layer,
    site_layer,
    table_layer,
)
from ogas_hpc.domain import CampaignError


def read_campaign(
    file: Path, overrides: Sequence[str] = (), table: Table | None = None
) -> Campaign:
    """Read and check a campaign file, with `KEY=VALUE` overrides. No user code is run."""
    try:
        first = file_layer(file) if table is None else table_layer(table, file)
        own = [first, *map(override_layer, overrides)]
        chosen = merge(*(layer.table for layer in own))
        if "file" in chosen:
            raise CampaignError("there is no such key", "remove it", key="file")
        shared = [
            load(name)
            for load, key in ((preset_layer, "preset"), (site_layer, "cluster.site"))
            if isinstance(name := lookup(chosen, key), str)
        ]
    except CampaignError as error:
        error.file = error.file or file
        raise
    return assemble([Layer(str(file), {"file": str(file.absolute())}), *shared, *own])


def assemble(layers: Sequence[Layer]) -> Campaign:
    """Merge and check. A fault in a key that no layer sets is laid at the first one's door."""
    try:
        campaign = Campaign.model_validate(merge(*(layer.table for layer in layers)))
    except ValidationError as error:
        raise _blame(map(explain, error.errors()), layers) from None
    if faults := [*broken_references(campaign), *conflicts(campaign)]:
        raise _blame(faults, layers)
    return campaign


def _blame(found: Iterable[CampaignError], layers: Sequence[Layer]) -> Faults:
    faults = list({fault.key: fault for fault in found}.values())
    for fault in faults:
        setters = [layer for layer in layers if lookup(layer.table, fault.key) is not None]
        fault.file = (setters or layers[:1])[-1].source
    return Faults(faults)

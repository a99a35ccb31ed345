"""What may change when a campaign is resumed."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from ogas_hpc.config.campaign import Campaign
from ogas_hpc.config.faults import Faults
from ogas_hpc.config.layers import (
    PATH_KEYS,
    REFERENCE_KEYS,
    Layer,
    Table,
    flatten,
    lookup,
    merge,
    override_layer,
    site_layer,
    texts,
)
from ogas_hpc.config.reader import assemble
from ogas_hpc.config.references import is_reference, split_reference
from ogas_hpc.domain import CampaignError

REVISABLE = (
    "budget.*",
    "cluster.*",
    "checkpoint.*",
    "fidelity.mix",
    "fidelity.levels.*.resources.*",
    "buffer.size",
    "buffer.slack",
    "buffer.watermark",
    "validation.every_steps",
    "validation.directory",
    "validation.patience_*",
    "calibration.simulations",
    "problem.timeout",
    "problem.max_attempts",
    "problem.batch",
    "problem.python",
    "program.commands",
    "program.case",
    "program.output",
    "program.environment.*",
    "program.scratch",
    "program.keep_failed",
    "physics.weight",
    "quantities.*.outward",
    "mesh.draw",
    "mesh.favour.*",
    "mesh.points",
    "training.accumulate",
    "training.recompute",
    "training.bf16",
    "training.compile",
    "training.cuda_graphs",
)


def revise(
    stored: Campaign, overrides: Sequence[str], spent: Mapping[str, int] | None = None
) -> Campaign:
    """Apply `KEY=VALUE` overrides. `spent` has the least that each key of `[budget]` may be."""
    changes = [override_layer(override) for override in overrides]
    settings = stored.model_dump()
    site = lookup(merge(*(layer.table for layer in changes)), "cluster.site")
    if isinstance(site, str) and site != stored.cluster.site:
        changes.insert(0, site_layer(site))
        if stored.cluster.site:
            with suppress(CampaignError):  # The old profile may have stayed on the old cluster.
                settings = _without(settings, site_layer(stored.cluster.site).table)
    revised = assemble([Layer(stored.file, settings), *changes])
    if faults := [*_meaningless(stored, revised), *_overspent(revised, spent or {})]:
        raise Faults(faults)
    return revised


def relocate(stored: Campaign, origin: Path, directory: Path) -> Campaign:
    """Follow the files that moved along when the campaign went from `origin` to `directory`."""

    def follow(path: Path | str) -> str:
        moved = os.path.normpath(directory / os.path.relpath(path, origin))
        return moved if not os.access(path, os.R_OK) and os.access(moved, os.R_OK) else str(path)

    settings = stored.model_dump()
    for _, holder, name in texts(settings, ("file", *PATH_KEYS)):
        holder[name] = holder[name] and follow(holder[name])
    for _, holder, name in texts(settings, REFERENCE_KEYS):
        if is_reference(holder[name]):
            file, function = split_reference(holder[name])
            holder[name] = f"{follow(file)}:{function}"
    return Campaign.model_validate(settings)


def _meaningless(stored: Campaign, revised: Campaign) -> Iterator[CampaignError]:
    before, after = (dict(flatten(campaign.model_dump())) for campaign in (stored, revised))
    references = [key for key, _, _ in texts(stored.model_dump(), REFERENCE_KEYS)]
    for key in before | after:
        old, new = before.get(key), after.get(key)
        set_aside = stored.replay_only and key == "calibration.simulations"
        if old == new or (any(fnmatchcase(key, each) for each in REVISABLE) and not set_aside):
            continue
        if key in references and isinstance(new, str) and old and _same_code(old, new):
            continue
        if key == "data.replay" and old and new:
            continue  # It has moved. Workers check that its rows are at the same points.
        was = "left to its default" if old is None else repr(old)
        yield CampaignError(
            file="--set",
            key=key,
            cause=f"it was {was}, and what the campaign has done so far depends on that",
            fix="leave it as it was, or start a new campaign",
        )


def _same_code(old: str, new: str) -> bool:
    """Names are compared and contents are not: mending the solver is a reason to resume."""
    return is_reference(old) and Path(old).name == Path(new).name


def _overspent(revised: Campaign, spent: Mapping[str, int]) -> Iterator[CampaignError]:
    for name, amount in spent.items():
        if getattr(revised.budget, name) < amount:
            cause = f"{amount} {name} are already spent"
            fix = f"make it at least {amount}"
            yield CampaignError(cause, fix, file="--set", key=f"budget.{name}")


def _without(settings: Table, profile: Table) -> Table:
    """Drop the values that came from a profile."""
    expanded = Campaign.model_validate(merge(settings, profile)).model_dump()
    for key, _ in flatten(profile):
        table, _, name = key.rpartition(".")
        if lookup(settings, key) == lookup(expanded, key):  # Compared in the same units.
            (lookup(settings, table) or {}).pop(name, None)
    return settings

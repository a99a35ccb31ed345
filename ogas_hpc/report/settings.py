"""What it takes to run the campaign again."""

import json
from typing import Any

from ogas_hpc.config import Campaign
from ogas_hpc.config.layers import flatten
from ogas_hpc.report.facts import Facts
from ogas_hpc.report.parts import Section, Table
from ogas_hpc.report.words import clipped

_PRIVATE = {"environment", "mpi_environment", "setup"}
"""These may hold licence keys or tokens, and a report gets passed around."""
_MOST_CHANGED = 40


def settings(facts: Facts) -> Section:
    section = Section("settings", "Settings and versions")
    campaign = facts.campaign
    given = dict(flatten(campaign.model_dump(mode="json", exclude={"file"})))
    plain = Campaign.model_validate({"problem": {"solver": campaign.problem.solver}})
    defaults = dict(flatten(plain.model_dump(mode="json", exclude={"problem": {"solver"}})))
    rows = {key: (key, _text(key, value)) for key, value in given.items()}
    changed = [
        rows[key]
        for key, value in given.items()
        if value != defaults.get(key) and (key in defaults or value)
    ]
    changed.sort(key=lambda row: row[0].startswith("space."))
    more = "There are more below." * (len(changed) > _MOST_CHANGED)
    section.blocks.append(Table("Not the default", (), changed[:_MOST_CHANGED], more))
    used: dict[str, dict[str, None]] = {}
    for moment in facts.moments:
        for name, version in moment.versions.items():
            used.setdefault(name, {})[version] = None
    if used:
        versions = [(name, ", then ".join(each)) for name, each in used.items()]
        section.blocks.append(Table("Versions on the trainer", (), versions))
    section.blocks.append(Table("All settings", (), [*rows.values()], wide=True, folded=True))
    return section


def _text(key: str, value: Any) -> str:
    if value and _PRIVATE.intersection(key.split(".")) and not key.startswith("space."):
        return "(left out: see campaign.json)"
    return "unset" if value is None else clipped(json.dumps(value, ensure_ascii=False), 400)

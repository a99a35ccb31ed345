"""One page on how good a campaign's surrogate is, and why. Each section judges its own matter."""

import time
from importlib.resources import files
from pathlib import Path

import jinja2

from ogas_hpc.report import accuracy, cases, charts, costs, parameters, settings, trust, verdict
from ogas_hpc.report.facts import gather
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.files import write_atomically

_SECTIONS = (
    cases.cases,
    accuracy.learning,
    accuracy.distribution,
    accuracy.rollout,
    trust.calibration,
    trust.quantities,
    parameters.hardness,
    parameters.requested,
    costs.failures,
    costs.hours,
    settings.settings,
)


def write_report(directory: CampaignDirectory, file: Path) -> str:
    """Write the page, and return its headline."""
    facts = gather(directory)
    with charts.style():
        sections = [section for make in _SECTIONS if (section := make(facts))]
    judged = verdict.judge(facts)
    source = (files("ogas_hpc") / "templates" / "report" / "page.html").read_text("utf-8")
    template = jinja2.Template(
        source,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = template.render(
        name=directory.path.resolve().name,
        written=time.strftime("%Y-%m-%d %H:%M %Z"),
        verdict=judged,
        sections=sections,
    )
    write_atomically(file, page.encode(errors="replace"))  # A folder's name can be any bytes.
    return judged.headline


__all__ = ["write_report"]

"""What failed, what the campaign cost, and who waited for whom."""

from collections import defaultdict
from typing import get_args

import numpy as np

from ogas_hpc.coordinator.overview import hours_of
from ogas_hpc.domain import Role
from ogas_hpc.report import charts
from ogas_hpc.report.charts import BLUE, GREY, ORANGE
from ogas_hpc.report.coordinates import telling
from ogas_hpc.report.facts import Facts
from ogas_hpc.report.parts import Chart, Excerpt, Finding, Section, Table
from ogas_hpc.report.words import clipped, counted, duration, figure, percent, point_text

_MANY_FAILURES = 0.05
_LONG_WAIT = 1 / 3
_LOG_CHARACTERS = 4000
_ACTIVITIES = {
    "working": ("working", BLUE),
    "waiting": ("waiting for the other", ORANGE),
    "starting": ("starting", GREY),
    "finishing": ("finishing", "#cfd6dd"),
}


def failures(facts: Facts) -> Section:
    section, runs, status = Section("failures", "Failures"), facts.runs, facts.status
    failed, held_out = runs.failures.total(), status.held_out.failed
    rows = []
    for kind, count in runs.failures.most_common():
        first = runs.first_failures[kind]
        point = point_text(facts.problem.space.point(first.unit))
        cause = clipped(first.detail.strip().rpartition("\n")[2], 300)
        rows.append((kind, f"{count:,}", f"simulation {first.id}: {point}", cause))
        if text := f"{first.detail}\n{first.log}".strip()[-_LOG_CHARACTERS:]:
            section.excerpts.append(Excerpt(f"What simulation {first.id} said", text))
    if rows:
        header = ("How", "Count", "The first", "Its cause")
        caption = "ogas simulations lists them all."
        section.blocks.append(Table("Training simulations", header, rows, caption, wide=True))
    sentences = [] if failed or held_out else ["No simulation has failed."]
    if held_out:
        sentences.append(f"{counted(held_out, 'held-out simulation')} failed; see ogas logs.")
    if runs.retried:
        sentences.append(f"{counted(runs.retried, 'simulation')} succeeded on a later attempt.")
    if (restarts := facts.directory.journal().incarnation - 1) > 0:
        sentences.append(f"The trainer was restarted or resumed {counted(restarts, 'time')}.")
    section.text = " ".join(sentences)
    if failed:
        issued = runs.sources.total()
        fact = f"{failed:,} of {counted(issued, 'simulation')} failed{_where(facts)}."
        advice = "The surrogate has no data there."
        section.finding = Finding(
            "warn" if failed > _MANY_FAILURES * issued else "note", fact, advice
        )
    return section


def hours(facts: Facts) -> Section:
    section = Section("hours", "Hours, and who waited for whom")
    spent: dict[str, dict[str, float]] = {
        side: defaultdict(float) for side in ("trainer", "solvers")
    }
    for moment in facts.moments:
        for side, seconds in spent.items():
            for activity, amount in getattr(moment, side).items():
                seconds[activity] += amount
    if spent := {side: seconds for side, seconds in spent.items() if sum(seconds.values())}:
        section.blocks.append(_waits(spent))
        section.finding = _bottleneck(spent) if facts.status.step else None
    rows = []
    for role in (*get_args(Role), "all"):
        if jobs := [job for job in facts.jobs if role in (job.role, "all")]:
            rows.append((role, f"{len(jobs):,}", *(figure(each, 3) for each in hours_of(jobs))))
    if rows:
        caption = "What the jobs held, busy or not, over all retries and resumes."
        header = ("Role", "Jobs", "CPU hours", "GPU hours")
        section.blocks.append(Table("Hours spent", header, rows, caption))
    if levels := [
        (name or "all", f"{each.done:,}", f"{each.failed:,}", figure(each.seconds / 3600, 3))
        for name, each in facts.status.levels.items()
    ]:
        header = ("Level", "Done", "Failed", "Solver core hours")
        section.blocks.append(Table("Training simulations by level", header, levels))
    if not section.blocks:
        section.text = "No job is known to have run."
    return section


def _where(facts: Facts) -> str:
    ended = [record for record in facts.runs.sample.values() if record.state != "running"]
    failed = np.array([record.state == "failed" for record in ended])
    if failed.sum() < 3 or failed.all():
        return ""
    units = np.stack([record.unit for record in ended])
    rates = [
        (float(failed[inside].mean()), coordinate.describe(group))
        for coordinate in telling(facts.problem.space, units, failed)
        for group in coordinate.groups()
        if (inside := coordinate.members(units, group)).any()
    ]
    return f", and {percent(max(rates)[0])} of those where {max(rates)[1]}" if rates else ""


def _waits(spent: dict[str, dict[str, float]]) -> Chart:
    chart, axes = charts.panel("", "", height=1.7)
    done = np.zeros(len(spent))
    for activity, (label, colour) in _ACTIVITIES.items():
        shares = np.array([side.get(activity, 0) / sum(side.values()) for side in spent.values()])
        bars = axes.barh(list(spent), shares, 0.65, left=done, color=colour, label=label)
        texts = [percent(share) if share > 0.09 else "" for share in shares]
        axes.bar_label(bars, texts, label_type="center", color="white" if colour == BLUE else None)
        done += shares
    axes.set(xlim=(0, 1), xticks=[], frame_on=False, ylim=(len(spent) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.grid(False)
    charts.legend_above(chart, axes)
    total = duration(sum(spent.get("trainer", {}).values()))
    caption = f"Over the {total} that the trainer has run. Its work includes validation."
    return Chart(charts.svg(chart), "How the time went", caption)


def _bottleneck(spent: dict[str, dict[str, float]]) -> Finding | None:
    if not spent.get("trainer", {}).get("working") or "solvers" not in spent:
        return None
    trainer, solvers = (side["waiting"] / sum(side.values()) for side in spent.values())
    if max(trainer, solvers) < _LONG_WAIT:
        return Finding("good", "Solvers and trainer seldom waited for each other.")
    if trainer > solvers:
        fact = f"The trainer waited for simulations {percent(trainer)} of its time."
        advice = "Raise cluster.solvers.workers, or use the time with a higher budget.steps."
    else:
        fact = f"The solvers waited for the trainer {percent(solvers)} of their time."
        advice = "Fewer cluster.solvers.workers, or more simulations, would waste less."
    return Finding("note", fact, advice)

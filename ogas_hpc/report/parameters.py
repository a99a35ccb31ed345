"""Which parameters make a simulation hard, and where the sampler asked for simulations."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ogas_hpc.domain import Array
from ogas_hpc.domain.scorecard import Scorecard
from ogas_hpc.report import charts
from ogas_hpc.report.charts import BLUE, FLOOR, GREEN, GREY, INK, ORANGE, RED
from ogas_hpc.report.coordinates import Coordinate, coordinates_of, telling
from ogas_hpc.report.facts import Facts
from ogas_hpc.report.parts import Chart, Finding, Section
from ogas_hpc.report.words import clipped, counted, figure, percent

_PANELS = 4
_MOST_DOTS = 3000
_RASTERISED = 300
_UNSTEERED = ("uniform", "sobol")


@dataclass(frozen=True)
class _Effect:
    coordinate: Coordinate
    medians: dict[tuple[float, float], float]
    """The error in each part of its range."""
    clear: bool

    @property
    def ratio(self) -> float:
        return max(self.medians.values()) / min(self.medians.values())


def hardness(facts: Facts) -> Section | None:
    if not facts.problem.space.dimensions:
        return None
    section = Section("hardness", "What makes a simulation hard")
    if not facts.scorecard:
        section.text = facts.why_unmeasured
        return section
    units, errors = _by_simulation(facts.scorecard)
    effects = _effects(facts)
    chart, row = charts.panels(min(len(effects), _PANELS))
    for axes, effect in zip(row, effects, strict=False):
        colour, dots = ORANGE if effect.clear else GREY, units[:, effect.coordinate.column]
        axes.plot(dots, errors, "o", c=colour, alpha=0.7, mew=0, rasterized=len(dots) > _RASTERISED)
        for group, median in effect.medians.items():
            axes.plot(group, (median, median), c=INK, solid_capstyle="butt")
        effect.coordinate.label(axes.xaxis)
        charts.logarithmic(axes.yaxis)
        title = f"changes it {figure(effect.ratio)}×" if effect.clear else "no clear effect"
        axes.set_title(title)
    row[0].set_ylabel("error")
    title = "Error against each parameter"
    if len(effects) > _PANELS:
        title = f"Error against the {_PANELS} most telling of {len(effects)} parameters"
    caption = (
        "A dot is a held-out simulation's mean error, and a line the median in that part of the"
        " range. Orange: more than chance would give."
    )
    section.blocks.append(Chart(charts.svg(chart), title, caption, wide=True))
    if (first := effects[0]).clear:
        most, least = max(first.medians.values()), min(first.medians.values())
        hardest = [
            group for group, error in first.medians.items() if error >= most / first.ratio**0.2
        ]
        fact = (
            f"It is hardest where {first.coordinate.describe(*hardest)}: the error is"
            f" {percent(most)} there, against {percent(least)} at best."
        )
        section.finding = Finding("note", fact, "Trust it least there.")
    else:
        section.text = f"In {counted(len(errors), 'simulation')}, no parameter stands out."
    return section


def requested(facts: Facts) -> Section | None:
    if not facts.problem.space.dimensions:
        return None
    section, runs = Section("points", "Where the simulations went"), facts.runs
    if not runs.sample:
        section.text = "No simulation has been handed out."
        return section
    records = list(runs.sample.values())
    numbers, units = np.array([r.id for r in records]), np.stack([r.unit for r in records])
    labels = np.array(["" if r.state == "failed" else r.source for r in records])
    sources = runs.sources.most_common(4)
    palette = iter((BLUE, GREEN, ORANGE, INK))
    looks = {
        source: (f"{clipped(source, 24)} ({count:,})", "o", GREY if plain else next(palette))
        for source, count in sources
        for plain in [source in _UNSTEERED]
    }
    if runs.failures:
        looks[""] = (f"failed ({runs.failures.total():,})", "X", RED)
    shown = _most_steered(facts, units[~np.isin(labels, _UNSTEERED)])
    starts = _generation_starts(facts)
    chart, row = charts.panels(len(shown), height=3)
    for axes, coordinate in zip(row, shown, strict=True):
        for source, (_, marker, colour) in looks.items():
            dots = numbers[labels == source], units[labels == source, coordinate.column]
            size = 2 if len(records) > 1000 else 3.5 if source else 5
            axes.plot(
                *dots, marker, c=colour, ms=size, mew=0, rasterized=len(records) > _RASTERISED
            )
        coordinate.label(axes.yaxis)
        charts.whole_numbers(axes.xaxis)
        axes.set_xlabel("simulation")
        _mark_generations(axes, starts)
    keys = [Line2D([], [], ls="", marker=marker, c=colour) for _, marker, colour in looks.values()]
    names = [name for name, _, _ in looks.values()]
    chart.legend(keys, names, loc="outside lower center", ncols=len(keys), markerscale=1.4)
    caption = "A dot is a training simulation, in the order in which they were handed out."
    if starts:
        caption += " The sampler learns anew for each generation, and uniform points are mixed in."
    if len(records) < runs.sources.total():
        caption += f" An even sample of {len(records):,} is shown."
    title = "Requested points" + " by generation" * bool(starts)
    section.blocks.append(Chart(charts.svg(chart), title, caption, wide=True))
    unsteered = set(runs.sources) == {"uniform"} and facts.campaign.sampler.adaptive
    if unsteered and facts.status.state == "finished":
        advice = "It was late or down throughout; see ogas logs."
        section.finding = Finding("warn", "The sampler steered no simulation.", advice)
    return section


def _by_simulation(scorecard: Scorecard) -> tuple[Array, Array]:
    """The units and the mean error of each held-out simulation."""
    numbers, rows = np.unique(scorecard.transitions[:, 0], return_inverse=True)
    errors = np.bincount(rows, scorecard.transitions[:, 2]) / np.bincount(rows)
    points = scorecard.points[np.argsort(scorecard.points[:, 0])]
    units = points[np.isin(points[:, 0], numbers), 1:]
    return units[:_MOST_DOTS], errors[:_MOST_DOTS].clip(FLOOR)


def _effects(facts: Facts) -> list[_Effect]:
    """The strongest first."""
    if not facts.scorecard:
        return []
    units, errors = _by_simulation(facts.scorecard)
    clear = telling(facts.problem.space, units, errors)
    effects = []
    for coordinate in coordinates_of(facts.problem.space):
        parts = {group: errors[coordinate.members(units, group)] for group in coordinate.groups()}
        medians = {group: float(np.median(part)) for group, part in parts.items() if len(part)}
        effects.append(_Effect(coordinate, medians, coordinate in clear))
    return sorted(effects, key=lambda effect: (not effect.clear, -effect.ratio))


def _most_steered(facts: Facts, steered: Array) -> list[Coordinate]:
    """Those that make it hard, then those in which the steered points are least uniform."""
    every = coordinates_of(facts.problem.space)
    if len(steered):
        even = np.linspace(0, 1, len(steered))[:, None]
        distances = np.abs(np.sort(steered, axis=0) - even).mean(0)
        every.sort(key=lambda coordinate: -distances[coordinate.column])
    hard = [effect.coordinate for effect in _effects(facts) if effect.clear]
    return list(dict.fromkeys(hard[: _PANELS // 2] + every))[:_PANELS]


def _generation_starts(facts: Facts) -> list[int]:
    starts: list[int] = []
    for start in (start for moment in facts.moments for start in moment.generations):
        while starts and starts[-1] > start:  # Undone by a rollback.
            starts.pop()
        starts.append(start)
    return starts


def _mark_generations(axes: Axes, starts: list[int]) -> None:
    if not starts:
        return
    stride = 1 + len(starts) // 7
    marked = {start: str(n) for n, start in enumerate(starts, 1) if n % stride == 0}
    top = axes.secondary_xaxis("top")
    top.set_xticks(list(marked), list(marked.values()))
    top.set_xlabel("generation")
    axes.grid(False, axis="x")
    for start in marked:
        axes.axvline(start, c="#e1e6eb", lw=0.8, zorder=0)

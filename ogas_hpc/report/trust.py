"""Whether the error bars hold, and whether integrated quantities match the solver's."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.ticker import PercentFormatter
from scipy.stats import betabinom

from ogas_hpc.domain.uncertainty import Curve, Uncertainty
from ogas_hpc.report import charts
from ogas_hpc.report.charts import BLUE, GREY, ORANGE
from ogas_hpc.report.facts import Facts
from ogas_hpc.report.parts import Chart, Finding, Section, Table
from ogas_hpc.report.words import clipped, counted, figure, percent

_QUOTED = 0.9
_BY_CHANCE = 0.98
_CLOSE = 0.02
_PANELS = 4


def calibration(facts: Facts) -> Section:
    section, evaluation = Section("bands", "Calibration"), facts.evaluation
    stale = evaluation and evaluation.step < facts.status.step
    if stale or not (evaluation and (measured := evaluation.uncertainty)):
        section.text = "Bands are calibrated, and checked on the held-out set, when training ends."
        if facts.status.state == "finished":
            section.text = "No bands have been checked. They need calibration and validation sets."
        return section
    if measured.bands:
        usual = _usual_coverage(measured, evaluation.simulations)
        lines = {f"{name} width": band.held for name, band in measured.bands.items()}
        caption = (
            f"Calibrated on {counted(measured.simulations, 'simulation')}, and checked on"
            f" {evaluation.simulations:,} others. Grey: what chance allows."
        )
        title = "How often the whole field lay in its band"
        section.blocks += [_curve(title, caption, measured.levels, lines, usual), _bands(measured)]
        section.finding = _judge_bands(measured, usual)
    if curve := measured.curve:
        lines = {f"times {figure(curve.scale)}": curve.scaled, "as predicted": curve.raw}
        caption = "Single values, against a normal distribution. Below the diagonal is too sure."
        title = "How often a value lay within its spread"
        section.blocks += [_curve(title, caption, measured.levels, lines), _spread(curve)]
    return section


def quantities(facts: Facts) -> Section | None:
    if not facts.campaign.quantities:
        return None
    section = Section("quantities", "Integrated quantities")
    if not (errors := facts.evaluation and facts.evaluation.quantities):
        section.text = facts.why_unmeasured
        return section
    ranked = sorted(errors.items(), key=lambda item: -item[1].mean)
    alone = len(ranked) == 1
    if alone:
        chart, *row = charts.panel("", "")
    else:
        chart, row = charts.panels(min(len(ranked), _PANELS), height=3)
    for axes, (name, each) in zip(row, ranked, strict=False):
        axes.plot(each.solver, each.surrogate, "o", c=BLUE, alpha=0.7, mew=0, ms=4.5)
        axes.axline((each.solver[0],) * 2, slope=1, c=GREY, lw=1, zorder=1)
        axes.set(xlabel=f"{clipped(name, 24)}, by the solver", ylabel="by the surrogate")
    rows = [
        (name, *map(percent, (each.mean, each.p99, each.max)), figure(each.rmse))
        for name, each in ranked
    ]
    section.blocks += [
        Chart(charts.svg(chart), "On held-out simulations", wide=not alone),
        Table("Errors", ("Quantity", "Mean", "1 in 100", "Worst", "RMS, in its unit"), rows),
    ]
    name, worst = ranked[0]
    subject = f"The surrogate's {name}" if alone else f"The least accurate quantity, {name},"
    fact = f"{subject} is {percent(worst.mean)} off on average, and {percent(worst.max)} at worst."
    section.finding = Finding("good" if worst.mean <= _CLOSE else "note", fact)
    return section


def _usual_coverage(measured: Uncertainty, checked: int) -> list[tuple[float, float]]:
    """The range in which a right band's coverage lies, given the luck of both sets."""
    ranges, count = [], measured.simulations
    for level in measured.levels:
        rank = np.ceil(round((count + 1) * level, 9))
        law = betabinom(checked, rank, count + 1 - rank) if rank <= count else None
        low, high = law.interval(_BY_CHANCE) if law else (checked, checked)
        ranges.append((low / checked, high / checked))
    return ranges


def _judge_bands(measured: Uncertainty, usual: Sequence[tuple[float, float]]) -> Finding:
    band, at = next(iter(measured.bands.values())), measured.levels.index(_QUOTED)
    if band.width[at] is None:
        fact = f"A band at {percent(_QUOTED)} is infinite: it has too few simulations behind it."
        return Finding("warn", fact, "Raise calibration.simulations.")
    short = [n for n, (low, _) in enumerate(usual) if band.held[n] < low - 1e-6]
    at = short[-1] if short else at
    fact = (
        f"The band at {percent(measured.levels[at])} held the whole field in"
        f" {percent(band.held[at])} of held-out cases"
    )
    if short:
        advice = "Do not rely on it until more calibration and validation simulations confirm it."
        return Finding("warn", f"{fact}, fewer than chance explains.", advice)
    advice = f"Ask for it with predict(..., level={_QUOTED})."
    return Finding("good", f"{fact}, in keeping with its promise.", advice)


def _curve(
    title: str,
    caption: str,
    levels: Sequence[float],
    lines: Mapping[str, Sequence[float]],
    usual: Sequence[tuple[float, float]] = (),
) -> Chart:
    chart, axes = charts.panel("promised", "observed")
    if usual:
        lows, highs = np.array(usual).T
        axes.fill_between(levels, lows, highs, color=GREY, alpha=0.2, lw=0)
    axes.plot(levels, levels, c=GREY, ls="--", lw=1.2)
    for (label, observed), colour in zip(lines.items(), (BLUE, ORANGE), strict=False):
        axes.plot(levels, observed, "o-", c=colour, label=label, ms=5, zorder=3 + (colour == BLUE))
    axes.set_xticks(levels)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0, " %"))
    charts.legend_above(chart, axes)
    return Chart(charts.svg(chart), title, caption)


def _bands(measured: Uncertainty) -> Table:
    rows = [
        (name, percent(level), percent(held), "infinite" if width is None else figure(width))
        for name, band in measured.bands.items()
        for level, held, width in zip(measured.levels, band.held, band.width, strict=True)
    ]
    caption = "A width is from lower to upper, in standard deviations of the field."
    return Table("Bands", ("Kind", "Promised", "Held", "Mean width"), rows, caption)


def _spread(curve: Curve) -> Table:
    rows = [("Spread: what the model does not know", figure(curve.spread))]
    if curve.scatter is not None:
        rows.append(("Scatter: the noise of the data itself", figure(curve.scatter)))
    rows.append(("The factor that makes it fit the errors", figure(curve.scale)))
    caption = "Means, in standard deviations of the field. More simulations shrink only the spread."
    return Table("The predicted deviation", (), rows, caption)

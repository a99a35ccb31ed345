"""Learning curves, the distribution of the error, and its growth in a rollout."""

import numpy as np

from ogas_hpc.domain import Evaluation
from ogas_hpc.report import charts
from ogas_hpc.report.charts import BLUE, FLOOR, GREY, INK, ORANGE, RED
from ogas_hpc.report.facts import Facts
from ogas_hpc.report.parts import Chart, Finding, Section, Table, Tone
from ogas_hpc.report.words import counted, figure, percent
from ogas_hpc.store.history import in_force

_CURVE_POINTS = 600
_LONG_TAIL = 8
"""The worst error over the median."""
_LARGE = 0.1


def learning(facts: Facts) -> Section:
    section = Section("learning", "Learning curves", finding=_trend(facts))
    if facts.evaluations:
        section.blocks.append(_error_curves(facts))
    if losses := in_force([moment for moment in facts.moments if moment.loss is not None]):
        losses = losses[:: 1 + len(losses) // _CURVE_POINTS]
        values = np.array([moment.loss for moment in losses])
        chart, axes = charts.panel("step", "loss")
        marker = "o" if len(losses) < 40 else None
        axes.plot([moment.step for moment in losses], values, c=INK, lw=1.1, marker=marker)
        charts.whole_numbers(axes.xaxis)
        if (values > 0).all():  # A likelihood's loss may be negative.
            charts.logarithmic(axes.yaxis, percents=False)
        caption = "It may rise for a while when the sampler turns to harder points."
        steered = facts.campaign.sampler.adaptive
        section.blocks.append(Chart(charts.svg(chart), "Training loss", caption * steered))
    if not section.blocks:
        section.text = "No training has been recorded."
    return section


def distribution(facts: Facts) -> Section:
    section = Section("errors", "How large the errors are")
    if not (scorecard := facts.scorecard):
        section.text = facts.why_unmeasured
        return section
    errors = np.sort(scorecard.transitions[:, 2]).clip(FLOOR)
    median, p99, worst = np.quantile(errors, [0.5, 0.99, 1])
    section.text = (
        f"Each of {counted(len(errors), 'prediction')} for"
        f" {counted(len(scorecard.points), 'held-out simulation')}, at step {scorecard.step:,}."
    )
    if scorecard.step < facts.status.step or facts.status.state != "finished":
        section.text += " Until training ends, validation takes only a sample of the set."

    chart, axes = charts.panel("error", "predictions")
    bins = np.geomspace(errors[0] / 1.1, worst * 1.1, int(np.clip(len(errors) ** 0.5, 8, 40)) + 1)
    axes.hist(errors, bins.tolist(), color=BLUE, edgecolor="white", linewidth=0.5)
    charts.logarithmic(axes.xaxis)
    charts.whole_numbers(axes.yaxis)
    section.blocks.append(Chart(charts.svg(chart), "Distribution"))

    chart, axes = charts.panel("error", "share that is at least this wrong")
    spacings = (np.geomspace(1, len(errors), 150), np.linspace(1, len(errors), 150))
    ranks = np.unique(np.concatenate(spacings).round().astype(int))
    axes.plot(errors[-ranks], ranks / len(errors), c=BLUE)
    marks = {"median": (median, 0.5), "worst": (worst, 1 / len(errors))}
    if len(errors) >= 300:
        marks["1 in 100"] = (p99, 0.01)
    for name, place in marks.items():
        axes.plot(*place, "o", c=RED if name == "worst" else BLUE, ms=5)
        label = f"{name}: {percent(place[0])}"
        axes.annotate(
            label,
            place,
            (-9, -3 if name == "worst" else -9),
            textcoords="offset points",
            ha="right",
        )
    charts.logarithmic(axes.xaxis)
    charts.logarithmic(axes.yaxis)
    section.blocks.append(Chart(charts.svg(chart), "The tail"))

    fact = f"Half of the errors are under {percent(median)}; the worst is {percent(worst)}"
    if worst <= _LONG_TAIL * median:
        tone: Tone = "good" if worst <= _LARGE else "note"
        section.finding = Finding(tone, f"{fact}, so the tail is short.")
    else:
        advice = "Look at the worst case before you rely on the mean."
        if not facts.campaign.sampler.adaptive:
            advice += ' sampler.method = "ogas" spends simulations on such points.'
        section.finding = Finding("warn", f"{fact}, {figure(worst / median)} times that.", advice)
    return section


def rollout(facts: Facts) -> Section | None:
    if facts.steady:
        return None
    section = Section("rollout", "Rollouts")
    if not (facts.evaluation and facts.evaluation.rollout):
        section.text = "Rollouts are measured on the held-out set when training ends."
        return section
    errors = np.array(facts.evaluation.rollout).clip(FLOOR)
    section.text = "From each held-out simulation's first frame, the surrogate feeds on itself."
    chart, axes = charts.panel("predicted frames", "mean error")
    axes.plot(np.arange(len(errors)) + 1, errors, c=BLUE, marker="o" if len(errors) < 30 else None)
    charts.whole_numbers(axes.xaxis)
    charts.logarithmic(axes.yaxis)
    lengths = sorted({*(n for n in (1, 2, 5, 10, 20, 50, 200) if n < len(errors)), len(errors)})
    rows = [(f"{length:,}", percent(errors[length - 1])) for length in lengths]
    section.blocks += [
        Chart(charts.svg(chart), "Error along a rollout"),
        Table("In figures", ("After frames", "Mean error"), rows),
    ]
    end = f"{percent(errors[-1])} after {counted(len(errors), 'frame')}"
    if errors.max() <= _LARGE:
        section.finding = Finding("good", f"A rollout's mean error is {end}, the most tested.")
    else:
        passed = int(np.argmax(errors > _LARGE)) + 1
        fact = f"A rollout's mean error passes {percent(_LARGE)} at frame {passed}, and is {end}."
        advice = "Keep rollouts shorter, or train longer, with a higher training.unroll."
        section.finding = Finding("warn", fact, advice)
    return section


def _error_curves(facts: Facts) -> Chart:
    evaluations = facts.evaluations[:: -1 - len(facts.evaluations) // _CURVE_POINTS]
    steps, marker = [each.step for each in evaluations], "o" if len(evaluations) < 40 else None
    chart, axes = charts.panel("step", "error")
    lines = (("mean", "mean", BLUE), ("p99", "1 in 100", ORANGE), ("max", "worst", RED))
    for name, label, colour in lines:
        values = [max(getattr(each, name), FLOOR) for each in evaluations]
        axes.plot(steps, values, c=colour, label=label, marker=marker, zorder=3 - (name == "max"))
    if baseline := evaluations[0].persistence:
        axes.axhline(baseline, c=GREY, ls="--", lw=1.2, label="baseline")
    charts.whole_numbers(axes.xaxis)
    charts.logarithmic(axes.yaxis)
    charts.legend_above(chart, axes)
    caption = (
        f"The baseline is the mean error of {facts.baseline}. The last validation takes the whole"
        " set and the others a sample, so the tail may rise there."
    )
    return Chart(charts.svg(chart), "Held-out error", caption)


def _trend(facts: Facts) -> Finding | None:
    last = facts.evaluation
    earlier = [each for each in facts.evaluations if last and each.step <= last.step / 2]
    if not last or not earlier or not last.mean:
        return None
    return _judge_trend(facts, earlier[-1], last)


def _judge_trend(facts: Facts, half: Evaluation, last: Evaluation) -> Finding:
    change = f"from {percent(half.mean)} at step {half.step:,} to {percent(last.mean)}"
    if last.mean < 0.8 * half.mean:
        advice = "To go further, resume with a larger [budget]."
        done = facts.status.state == "finished"
        return Finding("note", f"The mean error kept falling, {change}.", advice * done)
    if last.mean > 1.2 * half.mean:
        advice = "Give it more simulations for its steps, or lower training.learning_rate."
        return Finding("warn", f"The mean error rose, {change}.", advice)
    advice = "If that is too high, try more simulations or a larger model."
    return Finding("note", f"The mean error has levelled off: it went {change}.", advice)

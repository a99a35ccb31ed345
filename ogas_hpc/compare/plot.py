"""A comparison's ratios, or its costs, as a figure."""

import textwrap
from pathlib import Path

from ogas_hpc.compare.costs import Costs
from ogas_hpc.compare.ratios import LEVEL, STATISTICS, Comparison
from ogas_hpc.domain import CampaignError

FORMATS = (".png", ".svg", ".pdf")
_COLOURS = {"better": "tab:blue", "worse": "tab:orange"}


def check(file: Path) -> None:
    if file.suffix.lower() not in FORMATS:
        fix = f"end its name with one of {', '.join(FORMATS)}"
        raise CampaignError("its format is unknown", fix, file=file, key="--plot")


def draw(comparison: Comparison, file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

    names = list(dict.fromkeys(ratio.variant for ratio in comparison.ratios))
    figure = Figure(figsize=(11, 3), layout="constrained")
    panels = figure.subplots(1, len(STATISTICS), sharey=True)
    for panel, statistic in zip(panels, STATISTICS, strict=True):
        panel.axvline(1, color="black", linewidth=0.8)
        for each in comparison.ratios:
            if each.statistic == statistic and each.ratio:
                row, colour = names.index(each.variant), _COLOURS.get(each.verdict, "grey")
                panel.plot([each.low or each.ratio, each.high or each.ratio], [row, row], c=colour)
                panel.plot(each.ratio, row, "o", c=colour)
        panel.set(title=statistic, xscale="log", ylim=(len(names) - 0.5, -0.5))
        low, high = panel.get_xlim()
        if high < 100 * low:  # Too few powers of ten to mark.
            panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
        panel.xaxis.set_minor_locator(NullLocator())
        panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    panels[0].set_yticks(range(len(names)), names, parse_math=False)
    caption = (
        f"Error of {comparison.baseline} over the variant's; above 1 is better."
        f" Bars: {LEVEL:.0%} intervals over paired seeds. Grey: not told from noise."
    )
    lines = [line for text in (caption, *comparison.notes) for line in textwrap.wrap(text, 160)]
    figure.supxlabel("\n".join(lines), size=9, parse_math=False)
    figure.set_figheight(1.2 + 0.4 * len(names) + 0.15 * len(lines))
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=150)


def draw_costs(costs: Costs, file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    panel = figure.subplots()
    lines = [
        panel.loglog([each.seconds for each in curve], [each.error for each in curve], "o-")[0]
        for curve in costs.curves.values()
    ]
    for choice in costs.choices:
        panel.axvline(choice.budget, color="grey", linewidth=0.6, linestyle=":")
    for text in panel.legend(lines, list(costs.curves)).get_texts():
        text.set_parse_math(False)
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    panel.set_xlabel("solver time of the training data (core seconds)")
    panel.set_ylabel("mean held-out error at the finest level")
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=150)

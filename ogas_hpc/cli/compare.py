"""`ogas compare`"""

import logging
import re
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from pydantic import TypeAdapter, ValidationError

from ogas_hpc.cli.common import AsJson, Overrides, deferred_interrupts, print_columns, shown
from ogas_hpc.cli.summary import duration
from ogas_hpc.compare import Comparison, Costs, Ratio, Study, compare, costs, plot, read_runs
from ogas_hpc.compare.ratios import LEVEL, STATISTICS, choose_baseline
from ogas_hpc.config.base import Seconds
from ogas_hpc.domain import CampaignError


def command(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="FILE | DIR...", help="A campaign file, or what has finished."),
    ],
    variants: Annotated[
        list[str] | None,
        typer.Option(
            "--variant",
            "-v",
            metavar="VARIANT",
            help='A sampler, or "[NAME:] [SAMPLER] [KEY=VALUE]...". Give two or more.',
        ),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="From the file's seed on. By default 3.")
    ] = None,
    budgets: Annotated[
        list[str] | None,
        typer.Option(
            "--budget",
            "-b",
            metavar="TIME",
            help="A solver time, such as 2h: plot error against cost, and name the best for it.",
        ),
    ] = None,
    overrides: Overrides = None,
    folder: Annotated[
        Path | None, typer.Option("--dir", metavar="DIR", help="By default, runs/NAME-compare.")
    ] = None,
    at_once: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="By default 1 locally, and all on Slurm."),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, the first variant.")
    ] = None,
    standardised: Annotated[
        bool, typer.Option("--standardised", help="Use fields standardised per channel.")
    ] = False,
    figure: Annotated[
        Path | None, typer.Option("--plot", metavar="FILE", help="A .png, .svg or .pdf to write.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run variants of a campaign over several seeds, or take finished ones, and compare errors."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("ogas_hpc.compare").setLevel(logging.INFO)
    if figure:
        plot.check(figure)
    times = [_seconds(text) for text in budgets or ()]
    home = None
    if len(paths) == 1 and (variants or paths[0].is_file()):
        named = _parse(variants or ["default:"] * bool(times))
        if not times:
            choose_baseline(list(named), baseline)
        home = folder or Path("runs", f"{paths[0].stem}-compare")
        study = Study(paths[0], named, seeds or 3, home, overrides or [], times)
        with deferred_interrupts() as interrupted:
            runs = study.run(at_once, interrupted)
    elif variants or seeds or overrides or folder or at_once:
        raise typer.BadParameter("--variant, --seeds, --set, --dir and --at-once go with one FILE")
    else:
        runs = read_runs(paths, across_budgets=bool(times))
    curves = len({(r.variant, r.solver_time) for r in runs}) > len({r.variant for r in runs})
    result = (
        costs(runs, times, standardised)
        if times or curves
        else compare(runs, baseline, standardised)
    )
    if as_json:
        print(msgspec.json.encode(result, enc_hook=str).decode())
    if isinstance(result, Costs):
        show, draw, name = partial(_print_costs, result), partial(plot.draw_costs, result), "costs"
    else:
        show, draw, name = partial(_print, result), partial(plot.draw, result), "ratios"
    if not as_json:
        show()
    if figure := figure or (home and home / f"{name}.png"):
        draw(figure)
        print(f"The plot is in {shown(figure.absolute())}", file=sys.stderr)


def _seconds(text: str) -> float:
    try:
        seconds: float = TypeAdapter(Seconds).validate_python(text)
    except ValidationError:
        cause = f'"{text}" is not a duration'
        raise CampaignError(cause, "write it as in 90s, 20min or 2h", key="--budget") from None
    return seconds


def _parse(variants: Sequence[str]) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for text in variants:
        given = re.match(r"([^=:]+):(?: |$)", text)
        try:
            words = shlex.split(text[given.end() :] if given else text)
        except ValueError as error:
            raise CampaignError(f"{text}: {error}", "pair its quotes", key="--variant") from None
        name = given[1].strip() if given else " ".join(words)
        if name in named:
            raise CampaignError(f'two are called "{name}"', "rename one", key="--variant")
        if sum("=" not in word for word in words) > 1:
            cause = f'"{text}" has several words that are not KEY=VALUE'
            raise CampaignError(cause, "repeat --variant for each sampler", key="--variant")
        named[name] = [word if "=" in word else f"sampler.method={word}" for word in words]
    return named


def _print(comparison: Comparison) -> None:
    print(f"Error of {comparison.baseline} over each variant's; above 1 is better.")
    print(f"In brackets, {LEVEL:.0%} intervals over paired seeds.\n")
    rows: list[Sequence[str]] = [("variant", "seeds", *STATISTICS)]
    for name, group in groupby(comparison.ratios, lambda ratio: ratio.variant):
        ratios = list(group)
        rows.append((name, str(ratios[0].seeds), *map(_cell, ratios)))
        rows.append(("", "", *(ratio.verdict for ratio in ratios)))
    print_columns(rows)
    for note in comparison.notes:
        print(f"\nNote: {note}")


def _print_costs(result: Costs) -> None:
    rows: list[Sequence[str]] = [("variant", "seeds", "solver time", "mean error", "simulations")]
    for name, curve in result.curves.items():
        for each in curve:
            runs = ", ".join(f"{count:,.0f} {level}" for level, count in each.simulations.items())
            rows.append((name, str(each.seeds), duration(each.seconds), f"{each.error:.3g}", runs))
    print_columns(rows)
    print()
    for choice in result.choices:
        ranked = sorted((error, name) for name, error in choice.errors.items() if error)
        words = "; then ".join(
            f"{name}, with an error of {error:.3g}" for error, name in ranked[:2]
        )
        print(f"Best for {duration(choice.budget)}: {words or 'unknown, since all cost more'}.")


def _cell(ratio: Ratio) -> str:
    interval = f" [{ratio.low:.2f}, {ratio.high:.2f}]" if ratio.high else ""
    return f"{ratio.ratio:.2f}{interval}" if ratio.ratio else "-"

"""Ratios of errors against a baseline, with intervals over paired seeds."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from ogas_hpc.compare.runs import Run
from ogas_hpc.config.base import suggest
from ogas_hpc.domain import CampaignError

STATISTICS = ("mean", "std", "p99", "max")
LEVEL = 0.95


class Ratio(Struct, frozen=True):
    """The baseline's error over the variant's, as a geometric mean. Above 1 is better."""

    variant: str
    statistic: str
    seeds: int
    ratio: float | None = None
    """None if an error is zero or not finite."""
    low: float | None = None
    high: float | None = None
    verdict: Literal["better", "worse", "within noise", "unknown"] = "unknown"


class Comparison(Struct, frozen=True):
    baseline: str
    ratios: list[Ratio]
    notes: list[str]
    """What makes the comparison less than even."""
    runs: list[Run]


def compare(
    runs: Sequence[Run], baseline: str | None = None, standardised: bool = False
) -> Comparison:
    """Compare each variant with `baseline`, by default the first, on the seeds that both have."""
    variants = _by_variant_and_seed(runs)
    baseline = choose_baseline(list(variants), baseline)
    check_same_set(runs)
    base, ratios = variants.pop(baseline), []
    notes: list[str] = []
    for name, own in variants.items():
        if not (pairs := [(base[seed], own[seed]) for seed in own if seed in base]):
            cause = f'"{name}" has no seed in common with "{baseline}"'
            raise CampaignError(cause, "run both with the same seeds")
        for statistic in STATISTICS:
            errors = [
                [run.evaluation.statistic(statistic, standardised) for run in p] for p in pairs
            ]
            ratios.append(_ratio(name, statistic, errors))
        notes += _notes(pairs, sorted(own.keys() ^ base.keys()))
    return Comparison(baseline, ratios, notes, list(runs))


def choose_baseline(variants: Sequence[str], baseline: str | None) -> str:
    if len(variants) < 2:
        fix = "give two variants or more, or finished campaigns whose settings differ"
        raise CampaignError("there are not two variants to compare", fix)
    if baseline is not None and baseline not in variants:
        cause = f'no variant is called "{baseline}"'
        raise CampaignError(cause, suggest(baseline, variants), key="--baseline")
    return baseline or variants[0]


def ensemble_note(members: Mapping[str, int]) -> str | None:
    if len(set(members.values())) == 1:
        return None
    sizes = ", ".join(f"{name} has {count}" for name, count in members.items())
    return (
        f"The ensembles differ in members ({sizes}), and size alone can lower the error."
        f" For an even comparison, set surrogate.members={max(members.values())} for all."
    )


def _by_variant_and_seed(runs: Sequence[Run]) -> dict[str, dict[int, Run]]:
    variants: dict[str, dict[int, Run]] = {}
    for run in runs:
        if (first := variants.setdefault(run.variant, {}).setdefault(run.seed, run)) is not run:
            cause = f"it has the same settings and seed as {first.directory}"
            raise CampaignError(cause, "leave one of them out", file=run.directory)
    return variants


def check_same_set(runs: Sequence[Run]) -> None:
    sets = {(run.held_out, run.evaluation.simulations): run for run in runs}
    if len(sets) > 1:
        first, other, *_ = sets.values()
        raise CampaignError(
            f"it was not measured on the same held-out set as {first.directory}",
            "give campaigns the same [validation], with one directory; or score one on the"
            " other's set with: ogas evaluate DIR --on OTHER",
            file=other.directory,
        )


def _ratio(variant: str, statistic: str, errors: Sequence[Sequence[float]]) -> Ratio:
    """Student's t on the logarithms: unlike a bootstrap, it stays honest with three seeds."""
    from scipy.special import stdtrit

    seeds = len(errors)
    if not all(0 < error < math.inf for pair in errors for error in pair):
        return Ratio(variant, statistic, seeds)
    logs = [math.log(theirs / ours) for theirs, ours in errors]
    mean = statistics.fmean(logs)
    if seeds == 1:
        return Ratio(variant, statistic, seeds, math.exp(mean))
    half = stdtrit(seeds - 1, (1 + LEVEL) / 2) * statistics.stdev(logs) / math.sqrt(seeds)
    low, high = math.exp(mean - half), math.exp(mean + half)
    return Ratio(
        variant, statistic, seeds, math.exp(mean), low, high,
        "better" if low > 1 else "worse" if high < 1 else "within noise",
    )  # fmt: skip


def _notes(pairs: Sequence[tuple[Run, Run]], unpaired: Sequence[int]) -> Iterator[str]:
    base, own = pairs[0]
    both = f"{base.variant} and {own.variant}"
    if note := ensemble_note({run.variant: run.members for run in (base, own)}):
        yield note
    if (base.simulations, base.steps) != (own.simulations, own.steps):
        yield (
            f"The budgets of {both} differ: {base.simulations:,} simulations and {base.steps:,}"
            f" steps, against {own.simulations:,} and {own.steps:,}."
        )
    failed = [sum(run.failed_simulations for run in side) for side in zip(*pairs, strict=True)]
    if any(failed):
        yield f"{both} lost {failed[0]:,} and {failed[1]:,} training simulations to failures."
    if unpaired:
        yield f"Left out, since only one of {both} has them: seeds {list(unpaired)}."
    if len(pairs) == 1:
        yield f"{both} share one seed, which cannot tell a difference from noise."

"""The worst errors of the default recipe against the paper's, and of each sampler.

All errors come from real campaigns. The full tables go to runs/tail/tables.md.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from benchmarks import tail_cost
from benchmarks.rows import Row
from benchmarks.tail_study import FOLDER, PROBLEMS, SEEDS, TUNED_ON, Records, complete
from ogas_hpc.compare import Run, compare
from ogas_hpc.compare.ratios import STATISTICS

LONG = True

RIVALS = [
    ("default sobol", "default"),
    ("default breed", "default"),
    ("default sbal", "default pair"),
    ("default top-k", "default pair"),
]
COMPARISONS = [
    ("paper", "default"),
    ("paper", "default half"),
    ("paper uniform", "default uniform"),
    ("default uniform", "default"),
    *RIVALS,
    ("paper uniform", "paper"),
    ("paper uniform on generated", "paper on generated"),
    ("paper uniform", "paper biased"),
    ("paper uniform", "paper sobol"),
    ("paper uniform", "paper breed"),
    ("paper uniform pair", "paper uncertainty"),
    ("paper uniform pair", "paper sbal"),
    ("paper uniform pair", "paper top-k"),
]
"""Each is a baseline and a variant."""


def run() -> list[Row]:
    records = Records()
    complete(records)
    (FOLDER / "tables.md").write_text("\n".join(tables(records)))
    return [*rows(records), *tail_cost.rows()]


def rows(records: Records) -> Iterator[Row]:
    def row(
        baseline: str, variant: str, figure: str, target: float, problems: Sequence[str] = PROBLEMS
    ) -> Row:
        theirs, ours = (
            geometric_mean(
                _figure(records.runs[problem, name, seed], figure)
                for problem in problems
                for seed in SEEDS
            )
            for name in (baseline, variant)
        )
        where = "" if problems == PROBLEMS else f", on {' and '.join(problems)}"
        name = f"tail {figure}: {variant} against {baseline}{where}"
        return Row(name, ours, theirs, theirs / ours, target, "s" if figure == "cpu" else "nRMSE")

    yield row("paper", "default", "p99", 2)
    yield from (row("paper", "default", "mean", 1, [problem]) for problem in PROBLEMS)
    yield row("default uniform", "default", "p99", 1.5)
    yield row("default uniform", "default", "mean", 1 / 1.03)
    yield from (row(*pair, "p99", 1, TUNED_ON) for pair in RIVALS)
    yield row("paper", "default half", "p99", 1)
    yield row("paper", "default half", "cpu", 2)


def _figure(one: Run, figure: str) -> float:
    return (one.cpu_seconds or math.nan) if figure == "cpu" else getattr(one.evaluation, figure)


def tables(records: Records) -> Iterator[str]:
    """Ratios with their 95 % intervals, for each problem that both sides have run."""
    for names in COMPARISONS:
        yield f"\n## {' / '.join(names)}\n"
        yield f"| Problem | Seeds | {' | '.join(STATISTICS)} |\n" + "|---" * 6 + "|"
        found = []
        for problem in PROBLEMS:
            pairs = ([records.runs.get((problem, name, seed)) for name in names] for seed in SEEDS)
            runs = [one for pair in pairs if all(pair) for one in pair if one]
            if runs:
                ratios = compare(runs).ratios
                found.append([each.ratio or math.nan for each in ratios])
                cells = (
                    f"{each.ratio:.2f}"
                    + (f" ({each.low:.2f} to {each.high:.2f})" if each.low else "")
                    for each in ratios
                )
                yield f"| {problem} | {ratios[0].seeds} | {' | '.join(cells)} |"
        means = (f"{geometric_mean(column):.2f}" for column in zip(*found, strict=True))
        yield f"| All | | {' | '.join(means)} |"

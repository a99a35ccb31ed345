"""Variants of a campaign, run at equal budgets and compared over paired seeds."""

from ogas_hpc.compare.ratios import Comparison, Ratio, compare
from ogas_hpc.compare.runs import Run, read_runs
from ogas_hpc.compare.study import Study

__all__ = ["Comparison", "Ratio", "Run", "Study", "compare", "read_runs"]

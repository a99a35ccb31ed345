"""Variants of a campaign, run at equal budgets and compared over paired seeds."""

from ogas_hpc.compare.costs import Costs, costs
from ogas_hpc.compare.ratios import Comparison, Ratio, compare
from ogas_hpc.compare.runs import Run, read_runs
from ogas_hpc.compare.study import Study

__all__ = ["Comparison", "Costs", "Ratio", "Run", "Study", "compare", "costs", "read_runs"]

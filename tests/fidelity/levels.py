"""Campaigns with a cheap level and an accurate one."""

from ogas_hpc import solvers
from ogas_hpc.config import Campaign
from ogas_hpc.config.layers import merge

LEVELS = {"cheap": {"point": {"cells": 8}}, "fine": {"point": {"cells": 16}}}


def campaign_of(**tables):
    usual = {
        "problem": {"solver": "solver.py:simulate", "kind": "steady"},
        "space": {"a": [0, 1], "b": [0, 1]},
        "fidelity": {"levels": LEVELS},
        "sampler": {"method": "uniform"},
    }
    campaign = Campaign.model_validate(merge(usual, tables))
    return campaign, solvers.describe(campaign)

"""A new user's way, from `ogas init` to an export."""

from pathlib import Path

import numpy as np
import pytest

from ogas_hpc.store.directory import CampaignDirectory
from tests.docs.desk import TINY
from tests.docs.pages import Example
from tests.tools.waiting import until

pytestmark = pytest.mark.slow

INSTALL, START, WATCH, RESUME, JUDGE, PREDICT, PYTHON, EXPORT = (
    Example("first-campaign", words)
    for words in ("venv", "init", "status", "cancel", "evaluate", "wave.npz", "import", "export")
)
README_COMMANDS, README_PYTHON = Example("README", "ogas doctor"), Example("README", "load(")
DOCTOR = Example("commands", "ogas doctor")
TENSORBOARD = Example("report", "--logdir runs")


def test_the_first_campaign_and_the_readme_lead_to_a_band_a_report_and_an_export(desk):
    desk.sh(INSTALL)
    endless = {"budget.simulations": 100, "budget.steps": 10**5, "calibration.simulations": 10}
    desk.sh(START, TINY | endless)
    campaign = CampaignDirectory(Path("runs/campaign").absolute())
    until(lambda: campaign.status().step, 240)
    assert "runs/campaign: running" in desk.sh(WATCH)

    # How far it has come by now depends on the machine, so the resume sets the budget.
    desk.run(["ogas", "cancel", "runs/campaign"])
    budget = campaign.status().step + 100
    resumed = desk.sh(RESUME, {"budget.steps": budget})
    assert f"Resuming from step {budget - 100} " in resumed and "finished" in resumed

    assert "baseline" in desk.sh(JUDGE) and (campaign.path / "report.html").is_file()
    desk.sh(PREDICT)
    wave = np.load("wave.npz")
    assert wave["mean"].shape == (10, 1, 64) and np.isfinite(wave["upper"]).all()
    names = desk.python(PYTHON)
    assert abs(names["predicted"] - names["second"]).max() < 0.1
    desk.sh(EXPORT)
    assert (campaign.path / "surrogate.pt2").is_file()

    same = "The same command has run above."
    unrun = {"ogas-submit campaign.toml": same, "ogas export runs/campaign": same}
    assert "CPU hours" in desk.sh(README_COMMANDS, TINY, unrun)
    band = desk.python(README_PYTHON, state=names["first"])["prediction"]
    assert band.guaranteed and (band.lower < band.upper).all()
    desk.sh(DOCTOR, unrun={"ogas doctor": "Its QOS needs a site."})
    desk.sh(TENSORBOARD)
    assert list(Path("runs").rglob("events.out.tfevents.*"))

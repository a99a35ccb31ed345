"""`version_1` stands for what users have stored. It is never written again."""

import shutil
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_version_1_campaign_is_read_and_resumed_whole(campaign):
    run = campaign()
    shutil.unpack_archive(Path(__file__).parent / "version_1/campaign.zip", run.path)
    status, simulations = run.ask("status"), run.ask("simulations")
    assert (status["state"], status["step"], len(simulations)) == ("finished", 40, 24)
    assert status["cpu_hours"] > 0
    run.resume("--set", "budget.simulations=30", "--set", "budget.steps=50")
    after = run.assert_finished(steps=50, simulations=30)
    assert run.ask("simulations")[:24] == simulations
    assert after["buffer"]["windows"] == 30 * 3
    assert after["evaluation"]["persistence"] == pytest.approx(status["evaluation"]["persistence"])
    assert after["evaluation"]["mean"] == pytest.approx(status["evaluation"]["mean"], rel=0.3)
    assert "Traceback" not in run.logs()

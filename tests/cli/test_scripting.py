import tomllib
from pathlib import Path

import pytest

import ogas_hpc
from ogas_hpc.coordinator.endings import conclude
from ogas_hpc.store.directory import CampaignDirectory
from tests.cli.conftest import CAMPAIGN


def test_a_script_builds_submits_cancels_and_resumes_a_campaign():
    table = tomllib.loads(CAMPAIGN)
    run = ogas_hpc.submit(table, overrides=["budget.steps=7"])
    assert table == tomllib.loads(CAMPAIGN)
    assert run.path == Path("runs/campaign").absolute()
    assert (run.status().state, run.status().steps, run.simulations()) == ("pending", 7, [])
    run.cancel()
    assert run.wait().state == "cancelled"
    ogas_hpc.attach("runs/campaign").resume("budget.steps=9")
    assert (run.status().state, run.status().steps) == ("pending", 9)


def test_following_yields_each_change_and_ends_with_the_jobs():
    run, states = ogas_hpc.submit("flame.toml", "run"), []
    for status in run.follow():
        states.append(status.state)
        if len(states) == 1:
            conclude(CampaignDirectory(run.path), "finished", "")
            Path("go").touch()
    assert (states[0], states[-1]) == ("pending", "finished")


def test_a_function_given_as_the_solver_is_told_how_to_name_it():
    with pytest.raises(ogas_hpc.CampaignError, match=r"(?s)problem\.solver.*file\.py:function"):
        ogas_hpc.submit(tomllib.loads(CAMPAIGN) | {"problem": {"solver": print}})


def test_a_bad_dict_is_refused_like_a_bad_file_and_nothing_is_written():
    with pytest.raises(ogas_hpc.CampaignError, match=r"(?s)budget.step\b.*did you mean steps"):
        ogas_hpc.submit(tomllib.loads(CAMPAIGN) | {"budget": {"step": 3}})
    assert not Path("runs").exists()

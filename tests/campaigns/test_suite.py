"""Every sampler and every architecture finishes a real campaign."""

from collections import Counter

import pytest

pytestmark = pytest.mark.slow

PLANE = {"problem.grid": 32, "problem.frames": 6, "validation.frames": 6}


@pytest.mark.parametrize(
    ("method", "source", "settings"),
    [
        ("ogas", "generated", {"sampler.signal": "uncertainty", "surrogate.model": "fno"}),
        ("sobol", "sobol", {"problem.solver": "gray_scott", "surrogate.model": "scot", **PLANE}),
        ("sbal", "sbal", {"problem.solver": "ks1d", "sampler.pool": 64}),
        ("top-k", "top-k", {"sampler.pool": 64, "problem.batch": 2}),
        ("breed", "breed", {"problem.solver": "ks2d", "preset": "paper", **PLANE}),
    ],
)
def test_a_sampler_supplies_points_to_a_campaign(campaign, method, source, settings):
    steps = 40 if method == "sobol" else 150
    run = campaign({"sampler.method": method, "budget.steps": steps, **settings})
    run.submit()
    run.let_sampler_catch_up()
    assert run.assert_finished()["simulations"]["failed"] == 0
    sources = Counter(each["source"] for each in run.ask("simulations"))
    assert sources[source] and set(sources) <= {source, "uniform"}


def test_held_out_sets_are_shared_and_drawn_from_the_generator(campaign, tmp_path):
    shared = {"validation.directory": str(tmp_path / "shared")}
    steered = campaign({**shared, "validation.generated": 5, "budget.steps": 250})
    steered.submit()
    steered.let_sampler_catch_up()
    steered.assert_finished()
    files = {file: file.stat().st_mtime_ns for file in (tmp_path / "shared").iterdir()}

    plain = campaign({**shared, "sampler.method": "uniform", "seed": 7, "budget.steps": 30})
    plain.submit()
    plain.assert_finished()
    assert {file: file.stat().st_mtime_ns for file in (tmp_path / "shared").iterdir()} == files
    assert plain.ask("evaluate")["persistence"] == steered.ask("evaluate")["persistence"]
    generated = steered.path / "held-out/generated"
    assert plain.ask("evaluate", "--on", generated)["simulations"] == 5

    other = campaign({**shared, "problem.solver": "ks1d"})
    assert "another problem" in other.submit(check=False).stderr
    assert not other.path.exists()

"""Comparisons of finished campaigns, whose results the tests write themselves."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from ogas_hpc.compare import compare, plot, read_runs
from ogas_hpc.domain import Evaluation, Status, Trajectory
from ogas_hpc.domain.progress import Spending
from ogas_hpc.store.directory import VALIDATION, CampaignDirectory
from ogas_hpc.store.held_out import HeldOut


def evaluation(error, **others):
    errors = dict.fromkeys(("mean", "std", "p99", "max"), error) | others
    standardised = dict.fromkeys(errors, error**2)
    return Evaluation(**errors, persistence=1, standardised=standardised, simulations=1)


@pytest.fixture
def finished(prepare):
    def finished(name, error, *overrides, frames=1.0, state="finished", **errors):
        directory = prepare(*overrides, name=name)
        directory.write_status(Status(state=state, evaluation=evaluation(error, **errors)))
        held_out = HeldOut(directory.held_out(VALIDATION))
        held_out.folder.mkdir(parents=True)
        held_out.add(Trajectory(0, np.zeros(4), np.full((2, 1, 4), frames, np.float32)))
        held_out.flush()
        return Path(name)

    return finished


def test_ratios_are_paired_by_seed_and_noise_is_called_noise(run, finished):
    # Seeds differ far more than the variants do, so only pairing shows the gain.
    paths = [finished(f"u{seed}", 10.0**seed, f"seed={seed}") for seed in range(3)]
    for seed, gain, noise in ((2, 2.2, 2), (0, 2, 0.5), (1, 2 / 1.1, 1)):
        error, settings = 10.0**seed, (f"seed={seed}", "sampler.method=sobol")
        others = {"std": error / noise, "max": error * gain}
        paths.append(finished(f"s{seed}", error / gain, *settings, **others))
    report = json.loads(run("ogas", "compare", *paths, "--json").out)
    mean, std, _, worst = report["ratios"]
    assert (report["baseline"], mean["variant"], report["notes"]) == ("uniform", "sobol", [])
    spread = 1.1 ** (4.302653 / 3**0.5)
    assert [mean[k] for k in ("low", "ratio", "high")] == pytest.approx([2 / spread, 2, 2 * spread])
    assert [r["verdict"] for r in (mean, std, worst)] == ["better", "within noise", "worse"]
    table = run("ogas", "compare", *paths, "--baseline", "sobol", "--standardised").out
    assert "0.25 [0.16, 0.40]" in table


def test_equal_variants_are_told_apart_one_time_in_twenty(finished):
    [template] = read_runs([finished("a", 1.0)])
    random, verdicts = np.random.default_rng(0), []
    for _ in range(1000):
        runs = [
            replace(template, variant=name, seed=seed, evaluation=evaluation(random.lognormal()))
            for name in "ab"
            for seed in range(3)
        ]
        verdicts.append(compare(runs).ratios[0].verdict)
    assert 930 <= verdicts.count("within noise") <= 970


def test_what_makes_a_comparison_uneven_is_said(run, finished):
    paths = [
        finished("a", 1.0),
        finished("b", 1.0, "seed=7"),
        finished("c", 0.5, "sampler.method=sbal", "budget.steps=200", std=0.0),
    ]
    out = run("ogas", "compare", *paths).out
    for words in ("differ in members", "sbal", "against 4 and 200", "seeds [7]", "one seed"):
        assert words in out
    assert "better" not in out.partition("\n")[2]


def test_campaigns_that_cannot_be_compared_are_refused(run, finished):
    base, sobol = finished("base", 1.0), "sampler.method=sobol"
    gone = finished("gone", 1.0, sobol)
    shutil.rmtree(gone / "held-out")
    for other, words in [
        (finished("a", 1.0, sobol, frames=2.0), "not measured on the same held-out set"),
        (finished("b", 1.0, sobol, state="cancelled"), "not finished"),
        (finished("c", 1.0, sobol, "seed=1"), "no seed in common"),
        (finished("d", 1.0), "same settings and seed"),
        (finished("e", 1.0, "seed=1"), "not two variants"),
        (gone, "held-out set is gone"),
        ("nowhere", "not a campaign directory"),
    ]:
        result = run("ogas", "compare", base, other)
        assert result.code == 1 and words in result.error


@pytest.mark.slow
def test_a_plot_shows_names_as_they_were_typed(finished):
    base, other = read_runs([finished("a", 1.0), finished("b", 0.5, "sampler.method=sobol")])
    plot.draw(compare([base, replace(other, variant=r"$\oops$")]), Path("new/ratios.svg"))
    assert r"$\oops$" in Path("new/ratios.svg").read_text()


def test_curves_of_error_against_cost_name_the_best_mix_for_a_budget(run, finished):
    levels, paths = "fidelity.levels={low={point={n=1}}, high={}}", []
    for mix, errors in (("[0,1]", (0.4, 0.025)), ("[1,1]", (0.2, 0.05))):
        for seconds, error in zip((100, 1600), errors, strict=True):
            settings = levels, f"fidelity.mix={mix}", f"budget.solver_time={seconds}"
            paths.append(finished(f"{mix}{seconds}", error, *settings))
            directory = CampaignDirectory(paths[-1])
            spent = {"high": Spending(done=3, seconds=seconds)}
            directory.write_status(replace(directory.status(), levels=spent))
    words = ["ogas", "compare", *paths, "-b", "10s", "-b", "200s", "-b", "1h"]
    report = json.loads(run(*words, "--json", "--plot", "costs.png").out)
    alone, mixed = report["curves"]
    assert [choice["best"] for choice in report["choices"]] == [None, mixed, alone]
    assert report["choices"][1]["errors"] == pytest.approx({alone: 0.2, mixed: 0.2 / 2**0.5})
    assert Path("costs.png").read_bytes().startswith(b"\x89PNG")
    assert "Best for 1 h: fidelity.mix=[0.0, 1.0], with an error of 0.025" in run(*words).out
    assert "not a duration" in run(*words, "-b", "soon").error

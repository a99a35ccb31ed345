import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ogas_hpc.compare import Study
from ogas_hpc.domain import CampaignError
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.shards import Shard
from tests.tools.waiting import until


@pytest.mark.slow
def test_a_study_survives_ctrl_c_and_simulates_its_held_out_set_once(campaign):
    small = {"budget.simulations": 8, "budget.steps": 10, "validation.simulations": 4}
    case = campaign(small | {"cluster.solvers.workers": 1, "surrogate.width": 4})
    folder, design = case.folder / "study", case.folder / "design.csv"
    design.write_text("a1,phi1,a2,phi2\n0.5,1,0.5,1\n")
    words = ["compare", case.file, "--dir", folder, "--seeds", "2", "--at-once", "2", "--json"]
    words += ["-v", "uniform", "-v", "Two nets: sobol surrogate.members=2"]
    words += ["--set", f"data.design={design}"]
    with subprocess.Popen(
        [Path(sys.executable).with_name("ogas"), *words],
        env=case.environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as first:
        until(lambda: first.poll() or (folder / "uniform-seed1/variant.json").exists(), 500)
        first.send_signal(signal.SIGINT)
    assert first.returncode == 130
    until(lambda: not case.processes())
    assert CampaignDirectory(folder / "uniform-seed1").status().state == "cancelled"

    report = json.loads(case.command("ogas", *words).stdout)
    runs = report["runs"]
    assert [(r["variant"], r["seed"]) for r in runs] == [
        ("uniform", 0), ("Two nets", 0), ("uniform", 1), ("Two nets", 1),
    ]  # fmt: skip
    assert [r["made_held_out"] for r in runs] == [True, False, False, False]
    assert sum(len(Shard(path).entries) for path in folder.glob("held-out/shard-*")) == 4
    assert all(r["cpu_seconds"] > 0 and r["wall_seconds"] > 0 for r in runs)
    assert {(r["evaluation"]["step"], r["evaluation"]["simulations"]) for r in runs} == {(10, 4)}
    a, b, c, d = (r["evaluation"]["mean"] for r in runs)
    assert a != c and report["ratios"][0]["ratio"] == pytest.approx((a / b * c / d) ** 0.5)
    assert {CampaignDirectory(r["directory"]).simulations()[0].source for r in runs} == {"design"}
    assert "Two nets has 2" in report["notes"][0]
    assert (folder / "ratios.png").read_bytes().startswith(b"\x89PNG")

    logs = set(folder.glob("*/logs/*"))
    assert json.loads(case.command("ogas", *words).stdout) == report
    assert set(folder.glob("*/logs/*")) == logs
    moved = folder.rename(case.folder / "moved")
    again = json.loads(case.command("ogas", "compare", moved, "--json").stdout)
    assert again["ratios"] == report["ratios"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "not two variants"),
        (["-v", "uniform"], 'two are called "uniform"'),
        (["-v", "sobel"], "did you mean sobol"),
        (["-v", "sobol ogas"], "repeat --variant"),
        (["-v", "a: 'b"], "pair its quotes"),
        (["-v", "UNIFORM: sobol"], "no folder of its own"),
        (["-v", "budget.steps=5"], "differ in budget.steps"),
        (["-v", "seed=5"], "differ in seed"),
        (["-v", "validation.seed=5"], "held-out set's seed"),
        (["-v", "space.speed=[0,1]"], "held-out set's space"),
        (["-v", "sobol", "--set", "validation.simulations=0"], "no held-out set"),
        (["-v", "sobol", "--baseline", "sobal"], "did you mean sobol"),
        (["-v", "sobol", "--seeds", "1000000000"], "10,000 campaigns"),
        (["-v", "sobol", "--plot", "ratios.doc"], "format is unknown"),
    ],
)
def test_a_study_that_makes_no_sense_is_refused_before_any_job(run, words, cause):
    result = run("ogas", "compare", "flame.toml", "-v", "uniform", *words)
    assert result.code == 1 and cause in result.error
    assert not Path("runs").exists()


def test_a_failure_stops_the_study_and_changed_settings_are_not_mixed_in():
    def study(*overrides):
        variants = {"a": [], "b": ["sampler.method=sobol"]}
        return Study(Path("flame.toml"), variants, [3, 4], Path("study"), overrides)

    with pytest.raises(CampaignError, match=r"a-seed3: failed.*could not start"):
        study('cluster.setup=["false"]').run(at_once=4)
    assert [path.name for path in Path("study").iterdir()] == ["a-seed3"]
    study("cluster.solvers.workers=2")
    with pytest.raises(CampaignError, match=r"other settings: training\.batch"):
        study("training.batch=8")

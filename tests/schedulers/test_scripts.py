"""What would be submitted, read from the dry run."""

import subprocess
from importlib.resources import files

import pytest
from pydantic import ValidationError

from ogas_hpc.config import read_campaign
from ogas_hpc.domain import CampaignError
from ogas_hpc.schedulers import choose_scheduler, plan
from tests.schedulers.stage import AWKWARD, campaign_with

SITES = sorted(file.name[:-5] for file in (files("ogas_hpc") / "templates/sites").iterdir())


def directives(planned):
    lines = [line for line in planned.script.splitlines() if line.startswith("#SBATCH --")]
    return dict(line.removeprefix("#SBATCH --").partition("=")[::2] for line in lines)


def by_role(folder, **cluster):
    return {each.role: each for each in plan(folder, campaign_with(scheduler="slurm", **cluster))}


def test_no_directive_is_sent_that_nobody_asked_for(tmp_path):
    planned = by_role(tmp_path / "run")
    needed = {"job-name", "output", "open-mode", "nodes", "cpus-per-task", "signal", "requeue"}
    assert directives(planned["trainer"]).keys() == needed
    assert directives(planned["solvers"]).keys() == needed | {"array", "dependency"}
    assert directives(planned["trainer"])["signal"] == "USR2@120"
    assert [(each.cpu_hours, each.per_hour) for each in planned.values()] == [(1, True), (2, True)]
    assert not list(tmp_path.iterdir())


def test_a_role_overrides_extends_and_removes_what_is_shared(tmp_path):
    shared = {"account": "cpu", "time": "2h", "memory": "1.5 GiB", "modules": ["base"]}
    shared["directives"] = {"--mail_type": "END", "exclusive": True}
    trainer = {"account": "gpu", "time": "90min", "nodes": 2, "cpus": 8, "gpus": 4}
    trainer["modules"] = ["cuda"]
    trainer["directives"] = {"exclusive": False, "mem": False, "cpus-per-task": False}
    solvers = {"workers": 5, "workers_per_task": 2, "cpus": 3, "directives": {"mem": 0}}
    planned = by_role(tmp_path, **shared, trainer=trainer, solvers=solvers)
    trainer, solvers = planned["trainer"], planned["solvers"]

    expected = {"account": "gpu", "time": "90", "gres": "gpu:4", "mail-type": "END"}
    assert expected.items() <= directives(trainer).items()
    assert not any(word in trainer.script for word in ("--exclusive", "--mem", "--cpus-per-task"))
    assert "module load base\nmodule load cuda\n" in trainer.script
    expected = {"account": "cpu", "cpus-per-task": "6", "array": "0-2", "exclusive": "", "mem": "0"}
    assert expected.items() <= directives(solvers).items()
    assert (trainer.cpu_hours, trainer.gpu_hours, trainer.per_hour) == (24, 12, False)
    assert (solvers.count, solvers.cpu_hours, solvers.gpu_hours) == (3, 36, 0)


def test_one_allocation_is_sized_for_all_roles_and_billed_once(tmp_path):
    trainer = {"cpus": 8, "gpus": 2, "memory": "4 GiB"}
    solvers = {"workers": 12, "workers_per_task": 4, "memory": "1 GiB"}
    cluster = {"single_allocation": True, "allocation_nodes": 2, "time": "3h"}
    campaign = campaign_with(scheduler="slurm", trainer=trainer, solvers=solvers, **cluster)
    allocation, *steps = plan(tmp_path, campaign)
    expected = {"nodes": "2", "cpus-per-task": "12", "gres": "gpu:2", "mem": "4096M"}
    assert expected.items() <= directives(allocation).items()
    assert (allocation.cpu_hours, allocation.gpu_hours) == (72, 12)
    assert [(step.role, step.cpu_hours) for step in steps] == [("trainer", 0), ("solvers", 0)]


@pytest.mark.parametrize("site", SITES)
def test_every_site_profile_gives_valid_scripts(tmp_path, site):
    file = tmp_path / "campaign.toml"
    file.write_text(f'[problem]\nsolver = "kdv1d"\n[cluster]\nsite = "{site}"\naccount = "mine"\n')
    planned = plan(tmp_path / AWKWARD, read_campaign(file), file)
    assert directives(planned[0])["account"] == "mine"
    for each in planned:
        subprocess.run(["bash", "-n"], input=each.script, text=True, check=True)
        assert f"cd {tmp_path} " in each.script


@pytest.mark.parametrize(
    "cluster",
    [
        {"account": "a\n#SBATCH --exclusive"},
        {"directives": {"comment": "a\nb"}},
        {"directives": {"C": "gpu"}},
        {"solvers": {"directives": {"output": "elsewhere"}}},
        {"trainer": {"time": "2min"}},
        {"memory": 16000},
        {"trainer": {"nodes": 2}, "allocation_nodes": 1},
    ],
)
def test_settings_that_cannot_work_are_refused(cluster):
    with pytest.raises(ValidationError):
        campaign_with(scheduler="slurm", **cluster)


def test_a_path_that_slurm_cannot_log_to_is_refused(tmp_path):
    with pytest.raises(CampaignError, match="backslash"):
        by_role(tmp_path / "a\\b")


def test_a_login_node_must_be_told_where_to_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert choose_scheduler(campaign_with()).cluster.scheduler == "local"
    (tmp_path / "sbatch").touch(0o755)
    assert choose_scheduler(campaign_with(scheduler="local")).cluster.scheduler == "local"
    with pytest.raises(CampaignError, match=r"cluster\.scheduler"):
        choose_scheduler(campaign_with())

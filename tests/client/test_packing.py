import os

from ogas_hpc.config import Campaign
from ogas_hpc.roles.solvers import worker_share
from ogas_hpc.store.directory import CampaignDirectory


def test_packed_workers_get_disjoint_cores_and_gpus(tmp_path, monkeypatch):
    solvers = {"workers": 8, "workers_per_task": 4, "cpus": 2, "gpus": 4}
    cluster = {"scheduler": "slurm", "solvers": solvers}
    campaign = Campaign(problem={"solver": "kdv1d"}, cluster=cluster)
    directory = CampaignDirectory.create(tmp_path, campaign, tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8, 16)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores, variables = zip(*(worker_share(directory, slot) for slot in range(4)), strict=True)
    assert cores == ({8, 9}, {10, 11}, {12, 13}, {14, 15})
    assert [each["CUDA_VISIBLE_DEVICES"] for each in variables] == ["4", "5", "6", "7"]
    assert {each["OMP_NUM_THREADS"] for each in variables} == {"2"}

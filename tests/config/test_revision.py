import pytest

from ogas_hpc.config import relocate, revise
from ogas_hpc.domain import CampaignError

OWN = '[problem]\nsolver = "solver.py:simulate"\n[space]\nx = [0, 1]\n'
SOLVER = "def simulate(point): yield\ndef other(point): yield"


@pytest.fixture
def stored(read, tmp_path):
    (tmp_path / "solver.py").write_text(SOLVER)
    return read(problem=OWN)


def test_no_overrides_change_nothing(stored):
    assert revise(stored, []) == stored


def test_resources_budgets_and_intervals_may_change(stored):
    changes = ["budget.steps=1e4", "cluster.trainer.nodes=2", "buffer.size=2G", "seed=0"]
    revised = revise(stored, [*changes, "checkpoint.every=5min", "problem.timeout=1h"])
    assert (revised.budget.steps, revised.cluster.trainer.nodes) == (10_000, 2)
    assert (revised.buffer.size, revised.checkpoint.every) == (2**31, 300)


@pytest.mark.parametrize(
    "change",
    [
        "seed=1",
        "preset=paper",
        "space.x=[0, 2]",
        "space.y=[0, 1]",
        "problem.periodic=true",
        "problem.solver=kdv1d",
        "problem.solver=solver.py:other",
        "sampler.method=sobol",
        "surrogate.members=2",
        "training.unroll=3",
        "validation.seed=1",
    ],
)
def test_change_that_makes_the_state_meaningless_is_refused(stored, change, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CampaignError, match="start a new campaign") as caught:
        revise(stored, [change])
    assert caught.value.key.startswith(change.partition("=")[0])


def test_budget_may_fall_to_what_is_spent_and_no_lower(stored):
    assert revise(stored, ["budget.steps=700"], {"steps": 700}).budget.steps == 700
    with pytest.raises(CampaignError, match="at least 700"):
        revise(stored, ["budget.steps=699"], {"steps": 700})


def test_same_solver_may_be_named_at_a_new_path(stored, tmp_path):
    (tmp_path / "new").mkdir()
    moved = (tmp_path / "solver.py").rename(tmp_path / "new" / "solver.py")
    with pytest.raises(CampaignError, match="No such file"):
        revise(stored, [])
    reference = f"{moved}:simulate"
    assert revise(stored, [f"problem.solver={reference}"]).problem.solver == reference


def test_solver_is_followed_only_if_it_moved_with_the_directory(stored, tmp_path):
    new = tmp_path / "new"
    new.mkdir()
    move = (tmp_path / "runs" / "flame", new / "runs" / "flame")
    (new / "solver.py").write_text(SOLVER)
    assert relocate(stored, *move).problem.solver == stored.problem.solver
    (tmp_path / "solver.py").unlink()
    assert relocate(stored, *move).problem.solver == f"{new}/solver.py:simulate"


def test_new_site_replaces_the_old_ones_keys_and_keeps_the_users(read, tmp_path):
    (tmp_path / "a.toml").write_text('[cluster]\nqos = "a"\naccount = "a"\ntime = "2h"')
    (tmp_path / "b.toml").write_text('[cluster]\npartition = "b"')
    stored = read('[cluster]\nsite = "a.toml"\naccount = "mine"')
    new = revise(stored, [f"cluster.site={tmp_path / 'b.toml'}"]).cluster
    assert (new.qos, new.time, new.account, new.partition) == (None, None, "mine", "b")

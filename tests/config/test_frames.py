import pytest

from ogas_hpc.config import read_campaign
from ogas_hpc.coordinator.admission import admit
from ogas_hpc.domain import CampaignError, MeshKind
from ogas_hpc.store.journal import Journal

SPLIT = ["cluster.trainer.ranks_per_node=2", "cluster.trainer.ranks_per_mesh=2"]
SPACE = "space.a = [0, 1]\n"
OWN = f'{SPACE}problem.solver = "solver.py:simulate"'
PROGRAM = f"""{SPACE}problem.solver = "program"
program = {{ commands = "echo {{{{ a }}}}", output = "u_*.npy", fields = "u" }}"""
GRID, MESH = Journal(shape=(1, 8)), Journal(shape=(1,), mesh=MeshKind(2, (), ("wall",)))


def admitted(folder, text, overrides, journal):
    (folder / "solver.py").write_text("def simulate(point): ...")
    (file := folder / "campaign.toml").write_text(f'cluster.scheduler = "local"\n{text}')
    return admit(read_campaign(file, overrides), file, journal)


@pytest.mark.parametrize(
    ("text", "journal"),
    [('problem.solver = "kdv1d"', None), (PROGRAM, None), (OWN, GRID)],
    ids=["built-in", "program", "resumed"],
)
def test_a_grid_split_among_ranks_is_refused_before_any_job(tmp_path, text, journal):
    with pytest.raises(CampaignError, match=r"(?s)ranks_per_mesh.*lie on a grid"):
        admitted(tmp_path, text, SPLIT, journal)


@pytest.mark.parametrize("journal", [None, Journal(), MESH])
def test_frames_that_may_lie_on_a_mesh_may_be_split(tmp_path, journal):
    assert admitted(tmp_path, OWN, SPLIT, journal).cluster.trainer.ranks_per_mesh == 2


@pytest.mark.parametrize(
    ("setting", "message"),
    [("mesh.favour.wal=0.1", "did you mean wall?"), ("sampler.method=sbal", "have no mesh")],
)
def test_a_setting_that_does_not_fit_the_mesh_is_refused(tmp_path, setting, message):
    with pytest.raises(CampaignError, match=message):
        admitted(tmp_path, OWN, [setting], MESH)

import json

import pytest

from ogas_hpc.config import read_campaign
from ogas_hpc.config.physics_checks import check_physics
from ogas_hpc.coordinator.admission import admit
from ogas_hpc.domain import CampaignError
from tests.physics.cases import FUNCTIONS, campaign_of, problem_of

OWN = f'problem.solver = "{FUNCTIONS}:simulate"\nspace.rate = [0.5, 2]\n'
BUILT_IN = 'problem.solver = "gray_scott"\n'
GRID, MESH = problem_of("puv", (8, 8)), problem_of("puv", kind="steady")
CURL = {"physics": {"divergence_free": ["u", "v"]}}
DRAG = {"pressure": "p", "region": "wall", "area": "area"}


@pytest.mark.parametrize(
    ("start", "key", "value", "message"),
    [
        (BUILT_IN, "physics.conserved", ["U"], "did you mean u?"),
        (BUILT_IN, "physics.divergence_free", ["u"], "the frames have 2 dimensions"),
        (BUILT_IN, "physics.symmetry", "translation", "it is for meshes"),
        (BUILT_IN, "quantities.drag.pressure", "u", "over a surface of a mesh"),
        (BUILT_IN, "quantities.total.field", "w", 'no field called "w"'),
        (BUILT_IN, "quantities.lift.field", "u", "give pressure or shear"),
        (BUILT_IN, "quantities.mine.function", "missing.py:f", "cannot be read"),
        (BUILT_IN, "quantities.loss.field", "u", "taken by a signal"),
        (BUILT_IN, "quantities.rollout.field", "u", "taken by a signal"),
        (BUILT_IN, "sampler.signal", "drag", "neither a signal nor one of"),
        (OWN, "physics.equation", "built-in", "not an equation of this solver"),
        (OWN, "physics.equation", f"{FUNCTIONS}:heat", "the time between two frames"),
        (OWN, "physics.equation", f"{FUNCTIONS}:heet", "did you mean heat?"),
        (OWN, "physics.lengths", ["rat"], "did you mean rate?"),
        (OWN, "physics.lengths", [0], "make each above 0"),
        (OWN, "quantities.push.pressure", "p", "give a kind"),
        (OWN, "quantities.drag.pressure", "p", "which way normals point"),
        (OWN, "surrogate.model", "equivariant", "does not declare"),
    ],
)
def test_a_bad_setting_is_refused_before_any_job(tmp_path, start, key, value, message):
    file = tmp_path / "campaign.toml"
    file.write_text(f'{start}cluster.scheduler = "local"\n{key} = {json.dumps(value)}\n')
    with pytest.raises(CampaignError) as refusal:
        admit(read_campaign(file), file)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("problem", "tables", "message"),
    [
        (MESH, {"quantities": {"drag": DRAG | {"region": "wal"}}}, "did you mean wall?"),
        (MESH, {"quantities": {"drag": DRAG | {"area": None}}}, "needs its own measure"),
        (MESH, {"quantities": {"drag": DRAG | {"normal": "area"}}}, 'no vector feature "area"'),
        (MESH, {"quantities": {"drag": DRAG | {"direction": [1, 0, 0]}}}, "it has 3 entries"),
        (MESH, {"physics": {"symmetry": "euclidean", "divergence_free": ["u", "v"]}}, "not among"),
        (problem_of("u"), {"physics": {"equation": "a.py:b"}}, "only steady equations"),
        (problem_of("uv"), CURL | {"surrogate": {"model": "mlp"}}, "could not depend on the state"),
        (problem_of("uv", levels=("a", "b")), CURL | {"fidelity": {"method": "delta"}}, '"flag"'),
        (problem_of("u", (8,), centred=False), {"physics": {"differences": "staggered"}}, "cells"),
        (GRID, {"physics": {"differences": "spectral"}}, "not periodic"),
        (GRID, {"physics": {"divergence_free": ["u", "u"]}}, "named twice"),
        (GRID, {"physics": {"divergence_free": ["u", "v"], "lengths": [1, "rate"]}}, "proportions"),
    ],
)
def test_a_setting_that_does_not_fit_the_frames_is_refused(problem, tables, message):
    with pytest.raises(CampaignError) as refusal:
        check_physics(campaign_of(problem, **tables), problem)
    assert message in str(refusal.value)


def test_an_archive_that_may_be_steady_needs_no_interval(tmp_path):
    file = tmp_path / "campaign.toml"
    file.write_text(f'data.replay = "runs.zarr"\nphysics.equation = "{FUNCTIONS}:poisson"\n')
    assert read_campaign(file).physics.interval is None

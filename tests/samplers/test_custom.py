import re
from pathlib import Path

import numpy as np
import pytest

from ogas_hpc.domain import CampaignError, Scores, decoder, encode
from tests.samplers.synthetic import Rehearsal, bump, cube, make, units_of

MANUAL = Path(__file__).parents[2] / "docs" / "samplers.md"
TEMPLATE = """
import numpy as np
from ogas_hpc.domain import Proposal
from ogas_hpc.samplers import Sampler

class Mine(Sampler):
    def propose(self, count):
        return {proposals}

    def observe(self, scores):
        self.values = scores.values

    def state(self):
        return {state}

def build(campaign, problem, disagreement, device):
    return {sampler}

def allowed(point):
    return point["x"][0] < 0.5
"""


@pytest.fixture
def custom(tmp_path):
    def write(proposals="[]", state="{}", sampler="Mine()"):
        file = tmp_path / "mine.py"
        file.write_text(TEMPLATE.format(proposals=proposals, state=state, sampler=sampler))
        return make(cube(2), method=f"{file}:build", constraint=f"{file}:allowed")

    return write


def test_the_manuals_example_steers_and_restores(tmp_path):
    file = tmp_path / "near.py"
    file.write_text(re.search(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1])
    first = Rehearsal(make(cube(4), method=f"{file}:build")).run(300, bump()).sampler
    second = make(cube(4), method=f"{file}:build")
    second.restore(decoder(dict).decode(encode(first.state())))
    for sampler in (first, second):
        proposals = sampler.propose(200)
        near, uniform = (bump()(units_of(proposals, s)).mean() for s in ("near", "uniform"))
        assert near > 2 * uniform


def test_uniform_points_stand_in_for_missing_and_forbidden_ones(custom):
    proposals = custom("[Proposal([0.9, 0.1], 'mine'), Proposal([0.1, 0.9], 'mine')]").propose(20)
    assert [proposal.source for proposal in proposals] == ["mine"] + ["uniform"] * 19
    assert units_of(proposals)[:, 0].max() < 0.5


def test_a_users_sampler_sees_only_finite_scores(custom):
    sampler = custom(state="{'values': self.values}")
    sampler.observe(Scores(1, np.arange(3), np.zeros((3, 2)), np.array([np.nan, 2, np.inf])))
    assert sampler.state()["custom"]["values"].tolist() == [2]


@pytest.mark.parametrize(
    "proposals",
    [
        "[Proposal([0.1], 'mine')]",
        "[Proposal([0.1, 1.5], 'mine')]",
        "[Proposal([0.1, np.nan], 'mine')]",
        "[Proposal({'x': [0.1, 0.1]}, 'mine')]",
        "np.zeros((count, 2))",
        "None",
    ],
)
def test_a_bad_proposal_is_refused_with_the_fix(custom, proposals):
    with pytest.raises(CampaignError, match=r"mine.py:build proposed (?s:.*) 2 numbers from 0"):
        custom(proposals).propose(1)


def test_a_state_that_would_need_pickling_is_refused(custom):
    with pytest.raises(CampaignError, match="state that cannot be saved"):
        custom(state="{'rng': np.random.default_rng()}").state()


def test_a_build_that_returns_no_sampler_is_refused(custom):
    with pytest.raises(CampaignError, match="returned a NoneType, which lacks propose"):
        custom(sampler="None")

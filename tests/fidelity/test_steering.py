from types import SimpleNamespace

import numpy as np

from ogas_hpc.coordinator.sampler_link import SamplerLink
from ogas_hpc.coordinator.steering import Steering
from ogas_hpc.domain import Proposal, Scores
from ogas_hpc.domain.messages import Propose, Proposed
from tests.fidelity.levels import campaign_of


def steering_of(method):
    steering = Steering(*campaign_of(fidelity={"method": method}), SamplerLink(None, None, None))
    steering.take(Proposed(1, [Proposal(np.full(2, u), "generated") for u in (0.1, 0.2, 0.3)]))
    return steering


def test_the_sampler_steers_every_level_and_never_sees_one():
    steering, heard = steering_of("flag"), []
    steering.sampler.join(SimpleNamespace(send=heard.append), 0)
    units = np.array([steering.proposal(number, level).unit for number, level in enumerate((1, 0))])
    assert units.tolist() == [[0.1, 0.1, 0.75], [0.2, 0.2, 0.25]]
    steering.observe(Scores(1, np.arange(2), units, np.ones(2)))
    steering.avoid(units[0])
    assert heard[1].scores.units.shape == (2, 2) and heard[2].units.shape == (1, 2)


def test_a_correction_gets_a_cheap_run_at_each_accurate_runs_point():
    steering = steering_of("delta")
    points = [steering.proposal(number, level).unit[0] for number, level in enumerate((1, 0, 0))]
    assert points == [0.1, 0.1, 0.2]


def test_points_are_asked_for_once_and_again_of_a_new_sampler():
    steering = steering_of("flag")
    for _ in range(2):
        heard = []
        steering.sampler.join(SimpleNamespace(send=heard.append, close=lambda: None), 0)
        steering.tick(use_mpi=False)
        steering.tick(use_mpi=False)
        assert sum(isinstance(message, Propose) for message in heard) == 1

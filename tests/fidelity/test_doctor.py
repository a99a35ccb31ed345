import pytest

from ogas_hpc.doctor.simulation import project
from tests.doctor.test_doctor import doctor
from tests.fidelity.levels import campaign_of
from tests.fidelity.test_campaign import SETTINGS, SOLVER


def test_the_projection_prices_each_level_at_its_own_cost():
    campaign, _ = campaign_of(
        budget={"solver_time": "20h"}, validation={"simulations": 4}, calibration={"simulations": 0}
    )
    cost = project(campaign, 3600, 1, (1, 8), cheaper=[36])
    assert (cost.simulations, cost.hours) == (1000 + 10 + 4, pytest.approx(24 / 2))


@pytest.mark.slow
def test_the_doctor_tries_a_cheap_level_too(campaign):
    broken = SETTINGS | {"sampler.method": "uniform"}
    _, checks = doctor(campaign(broken, solver=SOLVER))  # Its cheap level refuses the other's pool.
    found = checks["solvers", "simulation"]
    assert found["outcome"] == "advice" and "at level coarse" in found["detail"]

import numpy as np
import pytest

from ogas_hpc.domain import Scores
from ogas_hpc.samplers import Design, generate
from tests.samplers.synthetic import cube, make, units_of


def teach(sampler, units, values=(1,), step=600):
    sampler.observe(Scores(step, np.arange(len(units)), units, np.array(values, dtype=float)))
    while sampler.learn():
        pass
    return sampler


def test_sobol_proposes_its_design_in_order_across_a_restart():
    first, second = make(cube(3), method="sobol"), make(cube(3), method="sobol")
    proposals = first.propose(3)
    second.restore(first.state())
    design = Design(cube(3), 0, "sobol")
    expected = [design.unit(index).tolist() for index in range(5)]
    assert units_of(proposals + second.propose(2), "sobol").tolist() == expected


def test_top_k_takes_the_pools_highest_scores_and_30_percent_uniform():
    pool = []

    def ensemble(units):
        pool.extend(units[:, 0])
        return np.where(units[:, 0] > 0.99, np.nan, units[:, 0])

    sampler = make(cube(2), method="top-k", ensemble=ensemble, pool=5000)
    best = units_of(teach(sampler, np.zeros((1, 2))).propose(1000), "top-k")[:, 0].tolist()
    assert len(pool) == 5000
    assert len(best) == pytest.approx(700, abs=40)
    assert best == sorted((x for x in pool if x <= 0.99), reverse=True)[: len(best)]


@pytest.mark.parametrize(("power", "mean"), [(1, 2 / 3), (3, 4 / 5)])
def test_sbal_draws_each_candidate_once_in_proportion_to_its_score(power, mean):
    sampler = make(cube(2), method="sbal", ensemble=lambda u: u[:, 0], pool=10_000, power=power)
    units = units_of(teach(sampler, np.zeros((1, 2))).propose(500), "sbal")
    assert len(np.unique(units, axis=0)) == 500
    assert units.mean(axis=0) == pytest.approx([mean, 0.5], abs=0.035)


def test_a_pool_waits_for_the_first_saved_ensemble_and_is_scored_once_a_round():
    saved = []
    sampler = make(cube(2), method="sbal", ensemble=lambda u: u[:, 0] if saved else None)
    assert teach(sampler, np.zeros((1, 2)), step=150).generation == 0
    saved.append(True)
    generations = [teach(sampler, np.zeros((1, 2)), step=s).generation for s in (151, 299, 300)]
    assert generations == [1, 1, 2]


@pytest.mark.parametrize("dimensions", [4, 309])
def test_breed_draws_gaussians_around_parents_in_proportion_to_their_loss(dimensions):
    parents = np.repeat([[0.3], [0.7], [0.7]], dimensions, axis=1)
    children = generate(teach(make(cube(dimensions), method="breed"), parents, [3, 1, 1]), 1000)
    of_the_first = children.mean(axis=1) < 0.5
    assert of_the_first.mean() == pytest.approx(0.75, abs=0.04)
    assert children[of_the_first].mean() == pytest.approx(0.3, abs=0.01)
    assert children[of_the_first].std() == pytest.approx(0.1, abs=0.01)


def test_breed_redraws_a_stray_coordinate_closer_and_never_clips_it():
    children = generate(teach(make(cube(50), method="breed"), np.zeros((1, 50))), 200)
    assert children.min() > 0
    half_normal = 0.1 * np.sqrt(2 / np.pi)
    assert children.mean() == pytest.approx(half_normal * 0.5 / (1 - 0.5 * 0.3), rel=0.05)

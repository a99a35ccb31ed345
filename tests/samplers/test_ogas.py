import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from ogas_hpc.domain import Choice, Integer, Real, Scores, Space, decoder, encode
from ogas_hpc.samplers import generate
from ogas_hpc.samplers.history import History, by_deviation, by_rank
from ogas_hpc.samplers.relevance import relevant_columns
from tests.samplers.synthetic import (
    HERE,
    THERE,
    Rehearsal,
    active,
    bump,
    cube,
    make,
    share_in_hardest_tenth,
    units_of,
)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module", params=[4, 309])
def trained(request):
    return Rehearsal(make(cube(request.param))).run(600, bump())


def study(sampler, units, difficulty, steps):
    """Learn from a fixed set of points."""
    for step in range(sampler.interval, steps + 1, sampler.interval):
        sampler.observe(Scores(step, np.arange(len(units)), units, difficulty(units)))
        while sampler.learn():
            pass
    return sampler


@pytest.mark.slow
class TestAfter600Steps:
    def test_generated_points_concentrate_in_the_hard_region(self, trained):
        assert share_in_hardest_tenth(generate(trained.sampler, 400), bump()) > 0.65

    def test_the_reweighted_history_is_close_to_uniform(self, trained):
        pairs = trained.sampler.history.pairs()
        units, weights = pairs.points[pairs.rows], trained.sampler.weights(pairs)
        weighted = units[np.random.default_rng(0).choice(len(units), 4000, p=weights / len(units))]
        assert share_in_hardest_tenth(units, bump()) > 0.3
        assert share_in_hardest_tenth(weighted, bump()) == pytest.approx(0.1, abs=0.06)
        assert active(weighted).mean(axis=0) == pytest.approx([0.5] * 4, abs=0.08)
        assert active(weighted).std(axis=0) == pytest.approx([12**-0.5] * 4, abs=0.04)

    def test_generated_points_are_no_copies_of_the_history(self, trained):
        history, units = units_of(trained.proposals), generate(trained.sampler, 200)
        others = generate(trained.sampler, len(history))
        to_history, to_others = (np.median(cdist(units, x).min(axis=1)) for x in (history, others))
        assert to_history > 0.9 * to_others

    def test_coordinates_stay_spread_out(self, trained):
        spread = generate(trained.sampler, 400).std(axis=0)
        assert spread.min() > 0.08
        assert np.sum(spread < 0.24) <= 8

    def test_generated_points_follow_the_hard_region_when_it_moves(self, trained):
        sampler = make(trained.sampler.space)
        moved = Rehearsal(sampler)
        sampler.restore(trained.sampler.state())
        moved.proposals, moved.step = list(trained.proposals), trained.step
        units = generate(moved.run(500, bump(THERE)).sampler, 400)
        assert share_in_hardest_tenth(units, bump(THERE)) > 0.55
        assert share_in_hardest_tenth(units, bump(HERE)) < 0.05


@pytest.mark.slow
def test_no_coordinate_is_pinned_when_a_wall_is_hardest():
    rehearsal = Rehearsal(make(cube(4))).run(300, lambda units: np.exp(6 * units[:, 0]))
    units = generate(rehearsal.sampler, 400)
    assert np.mean(units[:, 0] > 0.8) > 0.7
    assert np.mean(np.abs(units - 0.5) > 0.499, axis=0).max() < 0.04


@pytest.mark.slow
def test_debiasing_keeps_a_crowded_place_from_looking_hard():
    rng = np.random.default_rng(0)
    units = rng.random((2000, 2))
    units[:1400] *= 0.4

    def crowding(debias):
        sampler = study(make(cube(2), debias=debias), units, lambda _: rng.random(2000), 250)
        return np.mean((generate(sampler, 500) < 0.4).all(axis=1))

    assert crowding(debias=False) > 0.55
    assert crowding(debias=True) == pytest.approx(0.16, abs=0.1)


@pytest.mark.slow
def test_guidance_sharpens_the_papers_form_of_the_generator():
    paper = {"generator": "paper", "focus": 0, "target": 2}
    units = np.random.default_rng(0).random((1000, 4))
    state = study(make(cube(4), **paper), units, bump(), 600).state()

    def share(guidance):
        sampler = make(cube(4), guidance=guidance, **paper)
        sampler.restore(state)
        return share_in_hardest_tenth(generate(sampler, 400), bump())

    assert share(0) < 0.2 < share(1) < share(3) - 0.1


@pytest.mark.slow
def test_whole_numbers_and_options_are_steered():
    space = Space({"wall": Choice(tuple("abcde")), "modes": Integer(1, 4), "x": Real(0, 1)})

    def difficulty(units):
        return np.array([1 + 3 * (p["wall"] == "b") + p["modes"] for p in map(space.point, units)])

    sampler = Rehearsal(make(space)).run(400, difficulty).sampler
    points = [space.point(unit) for unit in generate(sampler, 300)]
    assert np.mean([point["wall"] == "b" for point in points]) > 0.4
    assert np.mean([point["modes"] for point in points]) > 2.9


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_it_learns_on_a_gpu_and_its_state_moves_between_devices():
    rehearsal = Rehearsal(make(cube(309), device="cuda")).run(600, bump())
    assert torch.cuda.memory_allocated() > 0
    for device in ("cpu", "cuda"):
        state = decoder(dict).decode(encode(rehearsal.sampler.state()))
        rehearsal.sampler = make(cube(309), device=device)
        rehearsal.sampler.restore(state)
        rehearsal.run(50, bump())
        assert share_in_hardest_tenth(generate(rehearsal.sampler, 400), bump()) > 0.6


def test_a_late_sampler_does_one_generations_work_and_no_more():
    def slices(late_by):
        rehearsal = Rehearsal(make(cube(4), width=8))
        rehearsal.step = late_by
        rehearsal.sampler.observe(rehearsal.scores(bump()))
        return sum(iter(rehearsal.sampler.learn, False)), rehearsal.sampler.generation

    assert slices(late_by=0) == (0, 0)
    assert slices(late_by=40) == slices(late_by=1400) == (3, 1)


@pytest.mark.parametrize("scale", [by_rank, by_deviation])
def test_falling_errors_do_not_make_old_scores_look_hard(scale):
    rng, history = np.random.default_rng(0), History(1, 6000, scale)
    for step in range(300):
        history.add(rng.random((32, 1)), rng.lognormal(0, 1, 32) * 0.99**step)
    old, new = history.pairs().scores.reshape(2, 3000)
    assert abs(old.mean() - new.mean()) < 0.1 * new.std()


def test_a_coordinate_that_only_accompanies_hard_points_is_not_relevant():
    rng = np.random.default_rng(0)
    units = rng.random((400, 309))
    units[:200, [7, 100]] *= 0.2
    values = -units[:, 7] + (units[:, 200] - 0.5) ** 2 * 2 + rng.normal(0, 0.1, 400)
    assert relevant_columns(units, values, least=1).tolist() == [7, 200]

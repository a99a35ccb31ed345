"""The promises that every adaptive sampler keeps."""

import numpy as np
import pytest
from pydantic import ValidationError

from ogas_hpc.config.sampler import SamplerSettings
from ogas_hpc.domain import Choice, Integer, Real, Scores, Space, decoder, encode
from ogas_hpc.samplers import Design, generate
from tests.samplers.synthetic import Rehearsal, bump, cube, make, units_of

SOURCES = {"ogas": "generated", "sbal": "sbal", "top-k": "top-k", "breed": "breed"}
each_method = pytest.mark.parametrize("method", SOURCES)


def small(method, dimensions=4, **settings):
    settings = {
        "steps": 100,
        "ensemble": bump(),
        "width": 16,
        "updates": 0.3,
    } | settings
    return make(cube(dimensions), method=method, **settings)


def steered_share(sampler):
    return np.mean([proposal.source != "uniform" for proposal in sampler.propose(2000)])


@each_method
def test_a_short_campaign_starts_uniform_and_is_then_steered(method):
    sampler = small(method)
    assert not sampler.learn()
    assert generate(sampler, 5).shape == (0, 4)
    proposals = Rehearsal(sampler).run(60, bump()).proposals
    assert {proposal.source for proposal in proposals[:20]} == {"uniform"}
    assert {proposal.source for proposal in proposals} == {"uniform", SOURCES[method]}
    assert sampler.generation == 6
    assert generate(sampler, 50).shape == (50, 4)


@pytest.mark.parametrize("method", ["ogas", "breed"])
def test_the_steered_share_rises_to_70_percent_over_four_generations(method):
    rehearsal = Rehearsal(small(method))
    shares = [steered_share(rehearsal.run(10, bump()).sampler) for _ in range(5)]
    assert shares == pytest.approx([0.175, 0.35, 0.525, 0.7, 0.7], abs=0.035)


@pytest.mark.parametrize(
    ("settings", "steps", "interval"),
    [
        ({}, 1, 1),
        ({}, 100, 10),
        ({}, 1500, 50),
        ({}, 18_000, 100),
        ({"generations": 180}, 18_000, 100),
        ({"generations": 180}, 1800, 10),
        ({"method": "sbal"}, 18_000, 1800),
    ],
)
def test_intervals_scale_with_the_budget(settings, steps, interval):
    assert SamplerSettings(**settings).interval(steps) == interval


def test_a_misspelt_method_gets_a_suggestion():
    with pytest.raises(ValidationError) as caught:
        SamplerSettings(method="TopK")
    assert "top-k" in caught.value.errors()[0]["ctx"]["fix"]


@each_method
@pytest.mark.parametrize("steps", [0, 20])
def test_a_restored_sampler_goes_on_exactly_even_in_mid_generation(method, steps):
    first = Rehearsal(small(method, 9, updates=3)).run(steps, bump())
    first.sampler.avoid(units_of(first.proposals[:2]))
    first.sampler.observe(first.scores(bump()))
    first.sampler.learn()
    state, scores = first.sampler.state(), first.scores(bump())
    saved = encode(state)

    def go_on(sampler):
        proposed = units_of(sampler.propose(9))
        sampler.observe(scores)
        while sampler.learn():
            pass
        return encode([proposed, units_of(sampler.propose(40)), sampler.state()])

    expected = go_on(first.sampler)
    assert encode(state) == saved
    second = small(method, 9, updates=3)
    second.restore(decoder(dict).decode(saved))
    assert go_on(second) == expected


def test_a_sampler_restarted_from_an_old_state_repeats_no_point():
    rehearsal = Rehearsal(small("breed")).run(20, bump())
    state = rehearsal.sampler.state()
    rehearsal.run(30, bump()).sampler.restore(state)
    units = units_of(rehearsal.run(30, bump()).proposals)
    units = np.concatenate([units, [Design(cube(4), 0).unit(index) for index in range(50)]])
    assert len(np.unique(units, axis=0)) == len(units)


def test_a_state_with_every_kind_of_parameter_restores_exactly():
    space = Space({"wall": Choice(("a", "b", "c")), "n": Integer(1, 4), "x": Real(1, 9, True, 2)})
    first, second = (make(space, steps=100, width=16) for _ in range(2))
    second.restore(decoder(dict).decode(encode(Rehearsal(first).run(20, bump()).sampler.state())))
    assert (generate(second, 50) == generate(first, 50)).all()


@each_method
def test_scores_that_are_not_finite_change_nothing(method):
    def outcome(extra):
        rehearsal = Rehearsal(small(method))
        scores = rehearsal.scores(bump())
        units = np.concatenate([scores.units, scores.units[: len(extra)]])
        values = np.append(scores.values, extra)
        rehearsal.sampler.observe(Scores(10, np.arange(len(units)), units, values))
        return units_of(rehearsal.run(20, bump()).proposals)

    assert (outcome([np.nan, np.inf, -np.inf, 1e300]) == outcome([])).all()


@pytest.mark.parametrize(
    ("method", "form"), [*((m, "compact") for m in SOURCES), ("ogas", "paper")]
)
@pytest.mark.parametrize("value", [0, 3e38, np.nan])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_one_point_with_one_score_leaves_proposals_in_the_space(method, form, value):
    sampler = small(method, 9, generator=form, ensemble=lambda units: np.full(len(units), value))
    sampler.observe(Scores(50, np.zeros(1), np.ones((1, 9)), np.full(1, value, np.float32)))
    while sampler.learn():
        pass
    units = units_of(sampler.propose(30))
    assert units.shape == (30, 9)
    assert ((units >= 0) & (units <= 1)).all()


@each_method
def test_every_proposal_meets_the_constraint(method, tmp_path):
    (tmp_path / "rules.py").write_text("def allowed(point):\n    return point['x'][0] < 0.4\n")
    sampler = small(method, constraint=f"{tmp_path}/rules.py:allowed")
    proposals = Rehearsal(sampler).run(40, bump()).sampler.propose(200)
    assert units_of(proposals)[:, 0].max() < 0.4
    assert len(units_of(proposals, SOURCES[method])) > 100


@pytest.mark.parametrize("method", [pytest.param("ogas", marks=pytest.mark.slow), "top-k", "breed"])
@pytest.mark.parametrize("dimensions", [4, 309])
def test_failures_are_not_chased_but_uniform_draws_still_reach_them(method, dimensions):
    def difficulty(units):
        return np.exp(5 * units[:, 0])

    sampler = make(cube(dimensions), method=method, ensemble=difficulty, pool=1000)
    rehearsal = Rehearsal(sampler, fails=lambda units: units[:, 0] > 0.8)
    proposals = rehearsal.run(300, difficulty).sampler.propose(1000)
    steered = units_of(proposals, SOURCES[method])[:100, 0]
    assert np.mean(steered > 0.8) < 0.1
    assert np.median(steered) > 0.55
    assert np.mean(units_of(proposals, "uniform")[:, 0] > 0.8) == pytest.approx(0.2, abs=0.07)


def test_the_scores_of_a_failed_point_are_forgotten_even_if_they_come_late():
    sampler, units = small("breed"), np.random.default_rng(0).random((2, 4))
    scores = Scores(10, np.arange(2), units.astype(np.float32), np.ones(2))
    sampler.observe(scores)
    sampler.avoid(units[:1])
    sampler.observe(scores)
    assert sampler.history.pairs().points.tolist() == scores.units[1:].tolist()


@each_method
def test_uniform_points_stand_in_when_everything_has_failed(method):
    rehearsal = Rehearsal(small(method)).run(20, bump())
    rehearsal.sampler.avoid(units_of(rehearsal.proposals))
    assert not rehearsal.sampler.learn()
    assert [proposal.source for proposal in rehearsal.sampler.propose(9)] == ["uniform"] * 9

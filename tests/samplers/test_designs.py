import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy.stats import qmc

from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError
from ogas_hpc.samplers import Design, constraint, designs
from tests.samplers.synthetic import cube

each_design = pytest.mark.parametrize("method", ["uniform", "sobol", "halton"])


def first(design, count):
    return np.array([design.unit(index) for index in range(count)])


@each_design
def test_a_point_depends_only_on_seed_and_index(method):
    indices = [1_000_000, 5, 70_000, 0, 128, 5]
    design = Design(cube(5), 3, method)
    design.unit(5)[:] = 0
    for index in indices:
        assert (design.unit(index) == Design(cube(5), 3, method).unit(index)).all()
        assert (design.unit(index) != Design(cube(5), 4, method).unit(index)).all()


@each_design
def test_points_fill_every_coordinate_of_a_large_space(method):
    units = first(Design(cube(600), 0, method), 400)
    assert ((units >= 0) & (units < 1)).all()
    assert np.abs(units.mean(axis=0) - 0.5).max() < 0.07
    assert np.abs(np.corrcoef(units.T) - np.eye(600)).mean() < 0.05


@pytest.mark.parametrize("method", ["sobol", "halton"])
def test_sequences_are_more_even_than_uniform_draws(method):
    uniform = qmc.discrepancy(first(Design(cube(4), 0), 512))
    assert qmc.discrepancy(first(Design(cube(4), 0, method), 512)) < uniform / 10


def test_sobol_points_are_scipys_at_any_index():
    expected = qmc.Sobol(9, rng=designs.stream(2, "sobol")).random(4096)
    design = Design(cube(9), 2, "sobol")
    assert all((design.unit(index) == expected[index]).all() for index in range(4095, -1, -7))


def test_halton_points_take_each_stratum_of_their_base_once():
    units = first(Design(cube(3), 0, "halton"), 256)
    for column, strata in enumerate([2**8, 3**5, 5**3]):
        assert sorted((units[:strata, column] * strata).astype(int)) == list(range(strata))


@each_design
def test_a_million_indices_take_little_memory(method):
    design = Design(cube(309), 0, method)
    tracemalloc.start()
    for index in range(0, 1_000_001, 50_000):
        design.unit(index)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20


@each_design
def test_points_are_uniform_over_what_the_constraint_allows(method):
    design = Design(cube(2), 0, method, lambda point: sum(point["x"]) < 1)
    units = first(design, 1000)
    assert units.sum(axis=1).max() < 1
    assert units.mean(axis=0) == pytest.approx([1 / 3, 1 / 3], abs=0.02)
    assert len(np.unique(units, axis=0)) == 1000
    assert (first(design, 50) == units[:50]).all()


def test_a_constraint_that_rejects_everything_is_named(monkeypatch):
    monkeypatch.setattr(designs, "MAX_REJECTIONS", 100)
    with pytest.raises(CampaignError, match=r"problem\.constraint\n.*rejected 100 points"):
        Design(cube(2), 0, "uniform", lambda point: False).unit(0)


def test_a_constraint_that_raises_is_named(tmp_path):
    (tmp_path / "rules.py").write_text("def allowed(point):\n    return point['y'] > 0\n")
    problem = {"solver": "kdv1d", "constraint": f"{tmp_path}/rules.py:allowed"}
    with pytest.raises(CampaignError, match=r"rules.py:allowed raised KeyError\('y'\)"):
        Design(cube(2), 0, "uniform", constraint(Campaign(problem=problem))).unit(0)


@pytest.mark.slow
def test_the_package_imports_neither_torch_nor_scipy():
    code = "import sys, ogas_hpc.samplers; assert not {'torch', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

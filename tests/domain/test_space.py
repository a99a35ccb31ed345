import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ogas_hpc.domain import Choice, Integer, Real, Space, decoder, encode

SPACE = Space(
    {
        "length": Real(-2, 6),
        "viscosity": Real(1e-5, 1e-1, log=True),
        "modes": Integer(-1, 2),
        "wall": Choice(("slip", "stick", "open")),
        "phases": Real(0, 10, size=3),
    }
)


def test_a_point_has_plain_values_of_each_kind():
    point = SPACE.point(np.array([0.25, 0.5, 0.6, 0.4, 0, 0.5, 1]))
    assert point == {
        "length": 0,
        "viscosity": pytest.approx(1e-3),
        "modes": 1,
        "wall": "stick",
        "phases": [0, 5, 10],
    }
    assert [type(value) for value in point.values()] == [float, float, int, str, list]


def test_the_corners_of_the_cube_are_the_ends_of_the_ranges():
    assert list(SPACE.point(np.zeros(7)).values()) == [-2, 1e-5, -1, "slip", [0] * 3]
    assert list(SPACE.point(np.ones(7)).values()) == [6, pytest.approx(0.1), 2, "open", [10] * 3]


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(0, 1), min_size=7, max_size=7))
def test_a_point_survives_the_way_through_unit_coordinates(unit):
    point = SPACE.point(np.array(unit))
    assert 1e-5 <= point["viscosity"] <= 1e-1
    again = SPACE.point(SPACE.unit(point))
    assert again == {name: pytest.approx(value) for name, value in point.items()}


def test_whole_numbers_and_options_are_equally_likely():
    points = [SPACE.point(np.full(7, unit)) for unit in (np.arange(120) + 0.5) / 120]
    assert [sum(p["modes"] == n for p in points) for n in (-1, 0, 1, 2)] == [30] * 4
    assert [sum(p["wall"] == w for p in points) for w in ("slip", "stick", "open")] == [40] * 3


def test_a_parameter_that_is_left_out_gets_the_middle_of_its_range():
    assert SPACE.unit({"length": 6}).tolist() == [1] + [0.5] * 6


def test_units_that_give_the_same_point_give_the_same_features():
    units = np.full((3, 7), 0.25)
    units[:, 2], units[:, 3] = (0.76, 0.9, 1), (0.7, 0.9, 1)
    features = SPACE.features(units, ["length", "modes", "wall"])
    assert features.dtype == np.float32
    assert features.tolist() == [[0.25, 0.875, 0, 0, 1]] * 3
    assert SPACE.features(units, []).shape == (3, 0)


def test_a_space_survives_encoding_in_its_order():
    again = decoder(Space).decode(encode(SPACE))
    assert list(again.parameters.items()) == list(SPACE.parameters.items())

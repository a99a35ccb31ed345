import itertools
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from ogas_hpc.store.parts import Part, write_part
from tests.store.states import assert_same

DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()  # noqa: SIM905

dtypes = st.sampled_from(DTYPES).map(np.dtype)
arrays = npst.arrays(dtypes, npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3))
texts = st.text(max_size=4) | st.sampled_from(["$array", "$items", "$", "a/b", '"}}'])
integers = st.integers(-(2**128), 2**128)
leaves = st.one_of(
    arrays,
    arrays.map(np.transpose),
    dtypes.flatmap(npst.from_dtype),
    st.none() | st.booleans() | integers | st.floats() | texts | st.binary(max_size=4),
)
values = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(texts | integers, inner, max_size=3)
    ),
    max_leaves=8,
)
names = map(str, itertools.count())


def round_trip(folder, state):
    write_part(folder, name := next(names), state)
    return Part(folder / name).read()


@settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(state=st.dictionaries(texts, values, max_size=4))
def test_any_state_comes_back_the_same(tmp_path, state):
    assert_same(round_trip(tmp_path, state), state)


def test_plain_zarr_reads_every_data_type(tmp_path):
    state = {np.dtype(code).name: np.arange(5).astype(code) for code in DTYPES}
    write_part(tmp_path, "part", state)
    group = zarr.open(tmp_path / "part", mode="r")
    assert_same({name: group[name][:] for name in state}, state)


def test_a_random_generator_goes_on_where_it_was(tmp_path):
    original, restored = np.random.default_rng(1), np.random.default_rng(2)
    restored.bit_generator.state = round_trip(tmp_path, original.bit_generator.state)
    assert restored.random() == original.random()


def test_strided_and_big_endian_arrays_keep_their_values_and_come_back_writable(tmp_path):
    state = {"big": np.arange(4, dtype=">f8"), "strided": np.arange(9.0)[::-2]}
    found = round_trip(tmp_path, state)
    found["big"] += 1
    assert found["big"].tolist() == [1, 2, 3, 4]
    assert found["strided"].tolist() == [8, 6, 4, 2, 0]


@pytest.mark.parametrize("value", [{1}, Path(), np.array([None]), np.array(["text"])])
def test_what_would_need_pickling_is_refused_before_anything_is_written(tmp_path, value):
    with pytest.raises(TypeError, match="cannot store"):
        write_part(tmp_path, "part", {"value": value})
    assert not list(tmp_path.iterdir())

import h5py
import numpy as np
import pytest
import xarray

from ogas_hpc.domain import CampaignError, Choice, Real
from ogas_hpc.store import foreign
from ogas_hpc.store.archive import Archive
from ogas_hpc.store.foreign import Choices
from ogas_hpc.store.importing import import_runs
from tests.data import samples
from tests.data.samples import contents
from tests.data.well import write_well

RANDOM = np.random.default_rng(0)


@pytest.fixture
def bring(tmp_path):
    def bring(*sources, held_out=(), **choices):
        target = tmp_path / "new.zarr"
        import_runs(sources, held_out, target, Choices(**choices), False, print)
        return Archive(target)

    return bring


def write_hdf5(path, attributes=(), **arrays):
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        file.update(arrays)
    return path


def test_the_well_needs_no_options_and_keeps_its_split(tmp_path, bring, monkeypatch):
    monkeypatch.setattr(foreign, "_BLOCK", 2000)
    truth = [write_well(tmp_path / "train" / f"{n}.hdf5", n) for n in (0.1, 0.2)]
    spare = write_well(tmp_path / "valid" / "a.hdf5", 0.3)
    archive = bring(tmp_path / "train", held_out=[tmp_path / "valid"])
    problem = archive.problem
    assert problem.fields[:5] == ("density", "depth", "forcing", "velocity[0]", "velocity[1]")
    assert (problem.shape, problem.periodic, problem.kind) == ((9, 6, 4), True, "transient")
    assert problem.space.parameters == {"cooling": Real(0.1, 0.3), "mach": Real(1, 2)}
    assert (archive.columns["start_time"][3], archive.columns["interval"][3]) == (2, 0.25)
    assert archive.point(3) == {"cooling": 0.2, "mach": 2}
    np.testing.assert_array_equal([f for _, f in contents(archive.path)], np.concatenate(truth))
    np.testing.assert_array_equal([f for _, f in contents(archive.path / "validation")], spare)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.filterwarnings("ignore")
def test_xarray_names_say_what_the_axes_are(tmp_path, bring, zarr_format):
    u, v = RANDOM.random((2, 4, 5, 3), np.float32)
    dimensions = ("time", "lon", "run")
    variables = {"u": (dimensions, u), "v": (dimensions, v), "wall": ("run", ["a", "b", "a"])}
    dataset = xarray.Dataset(variables, {"run": [7, 8, 9], "re": ("run", [1.0, 10, 1000])})
    dataset.to_zarr(tmp_path / "runs.zarr", zarr_format=zarr_format)
    archive = bring(tmp_path / "runs.zarr")
    assert archive.problem.space.parameters == {
        "re": Real(1, 1000, True),
        "wall": Choice(("a", "b")),
    }
    np.testing.assert_array_equal(contents(archive.path)[1][1], np.stack([u, v], 1)[..., 1])


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("packing", [{}, {"dtype": "i2", "scale_factor": 0.5, "add_offset": 3}])
@pytest.mark.filterwarnings("ignore")
def test_packed_values_and_fill_values_are_decoded(tmp_path, bring, zarr_format, packing):
    u = np.array([[[1.5, 0], [2, 3], [np.nan, np.nan]]])
    dataset, encoding = xarray.Dataset({"u": (("run", "t", "x"), u)}), {"_FillValue": -99} | packing
    dataset.to_zarr(tmp_path / "runs.zarr", zarr_format=zarr_format, encoding={"u": encoding})
    assert contents(bring(tmp_path / "runs.zarr").path)[0][1].tolist() == [[[1.5, 0]], [[2, 3]]]


def test_a_file_for_each_run_may_have_its_own_length(tmp_path, bring):
    runs = [RANDOM.random((length, 5, 4, 2), np.float32) for length in (3, 7)]
    files = [
        write_hdf5(tmp_path / f"{n}.h5", {"nu": n}, **{"out/q": q}) for n, q in enumerate(runs)
    ]
    archive = bring(*files, files[0], axes="txyc", fields=["out/q"], parameters=["nu"])
    assert [archive.point(row) for row in range(len(archive))] == [{"nu": 0}, {"nu": 1}]
    np.testing.assert_array_equal(contents(archive.path)[1][1], np.moveaxis(runs[1], -1, 1))


def test_padding_is_dropped_and_diverged_runs_are_left_out(tmp_path, bring, capsys):
    u = RANDOM.random((4, 5, 3), np.float32)
    u[0, 3:], u[1, 4, 0], u[2, 2] = np.nan, np.inf, np.nan
    archive = bring(write_hdf5(tmp_path / "a.h5", u=u), axes="stx")
    assert "2 imported, 2 left out (not finite)" in capsys.readouterr().out
    assert archive.lengths == [3, 5]
    np.testing.assert_array_equal(contents(archive.path)[1][1][:, 0], u[3])


def test_uneven_times_are_refused(tmp_path, bring):
    with pytest.raises(CampaignError, match="unevenly spaced"):
        bring(write_hdf5(tmp_path / "a.h5", u=np.ones((3, 4)), t=[0, 1, 3]), axes="tx")


def test_runs_without_time_are_steady(tmp_path, bring):
    file = write_hdf5(tmp_path / "a.h5", p=np.ones((2, 4, 4)), a=[[1, 2, 3], [4, 5, 6]])
    archive = bring(file, axes="sxy", parameters=["a"])
    assert (archive.problem.kind, archive.point(1)) == ("steady", {"a": [4, 5, 6]})


def test_archives_can_be_joined(tmp_path, bring):
    samples.write(tmp_path / "a.zarr", [3, 2])
    samples.write(tmp_path / "b.zarr", [4], first=2)
    archive = bring(tmp_path / "a.zarr", tmp_path / "b.zarr")
    samples.assert_holds(archive.path, {0: 3, 1: 2, 2: 4})
    assert archive.problem.fields == ("u", "v")


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({}, "unclear what the axes"),
        ({"axes": "ssx"}, "unclear what the axes"),
        ({"axes": "stx", "fields": ["speeed"]}, "did you mean speed"),
        ({"axes": "stx", "parameters": ["nu"]}, 'no array or attribute "nu"'),
        ({"axes": "stx", "parameters": ["x"]}, "for 2 simulations"),
        ({"axes": "stx"}, "differs from a.h5 in shape"),
    ],
)
def test_what_is_unclear_is_refused_and_leaves_nothing(tmp_path, bring, choices, words):
    write_hdf5(tmp_path / "a.h5", speed=np.ones((2, 3, 4)), x=np.arange(4))
    write_hdf5(tmp_path / "b.h5", speed=np.ones((2, 3, 5)))
    with pytest.raises(CampaignError, match=words):
        bring(tmp_path, **choices)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.h5", "b.h5"]


@pytest.mark.parametrize(
    ("times", "cause"), [([0, 0.1, 0.5, 3], "unevenly spaced"), ([0, 1, 2], "and 4 frames")]
)
def test_times_are_checked_whatever_their_letter_case(tmp_path, bring, times, cause):
    file = write_hdf5(tmp_path / "a.h5", u=RANDOM.random((4, 5, 6)), Time=times)
    with pytest.raises(CampaignError, match=cause):
        bring(file, axes="txy")


def test_a_scalar_field_comes_along_with_a_vector(tmp_path, bring):
    velocity, pressure = RANDOM.random((4, 5, 6, 2), "f4"), RANDOM.random((4, 5, 6), "f4")
    archive = bring(write_hdf5(tmp_path / "a.h5", U=velocity, p=pressure), axes="txyc")
    assert archive.problem.fields == ("U[0]", "U[1]", "p")
    [(_, frames)] = contents(archive.path)
    np.testing.assert_array_equal(frames[:, 2], pressure)

"""Trajectories that follow from their number, so that any copy can be checked."""

import numpy as np

from ogas_hpc.domain import Choice, Integer, Problem, Real, Space
from ogas_hpc.store.archive import Archive
from ogas_hpc.store.archive_writer import ArchiveWriter, Row

SPACE = Space(
    {
        "viscosity": Real(1e-3, 1.0, log=True),
        "length": Integer(1, 9),
        "scheme": Choice(("weno", "central")),
        "modes": Real(-1, 1, size=2),
    }
)
PROBLEM = Problem(name="sample", space=SPACE, conditioning=("viscosity",), fields=("u", "v"))


def unit(number):
    return np.array([(0.37 * (number + 1) * (axis + 1)) % 1 for axis in range(SPACE.dimensions)])


def frames(number, length, shape=(2, 4)):
    values = np.arange(length * np.prod(shape), dtype=np.float32)
    return values.reshape(length, *shape) + 1000 * number


def add(writer, number, length, shape=(2, 4)):
    whole = frames(number, length, shape)
    blocks = [whole[start : start + 3] for start in range(0, length, 3)]
    writer.add(Row(number, "uniform", SPACE.point(unit(number)), 1.0, 0.5), whole.shape, blocks)


def write(path, lengths, shape=(2, 4), first=0):
    writer = ArchiveWriter(path, PROBLEM)
    for number, length in enumerate(lengths, first):
        add(writer, number, length, shape)
    writer.commit()
    return writer


def contents(path):
    """Each row's number and frames."""
    archive = Archive(path)
    numbers = archive.columns["simulation"].tolist()
    return [(n, np.concatenate(list(archive.blocks(row)))) for row, n in enumerate(numbers)]


def assert_holds(path, lengths, shape=(2, 4)):
    """Both we and xarray read just these simulations, given as number to length."""
    import xarray

    stored, dataset = contents(path), xarray.open_zarr(path).load()
    assert [number for number, _ in stored] == list(lengths) == dataset.simulation.values.tolist()
    assert dataset["length"].values.tolist() == list(lengths.values())
    for (number, values), padded in zip(stored, dataset["frames"].values, strict=True):
        np.testing.assert_array_equal(values, frames(number, lengths[number], shape))
        np.testing.assert_array_equal(padded[: len(values)], values)
        assert np.isnan(padded[len(values) :]).all()

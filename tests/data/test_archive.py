import itertools
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import xarray

from ogas_hpc.domain import CampaignError
from ogas_hpc.store import archive_writer as module
from ogas_hpc.store import tiles
from ogas_hpc.store.archive import Archive, find_archive
from ogas_hpc.store.archive_writer import ArchiveWriter, Row
from ogas_hpc.store.damage import DamagedError
from tests.data import samples
from tests.data.samples import PROBLEM, SPACE, add, assert_holds, write

VERSION_1 = Path(__file__).with_name("version_1") / "archive.zarr"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "archive.zarr"


@pytest.fixture
def small_tiles(monkeypatch):
    """Chunks of two frames, in shards of three simulations."""
    monkeypatch.setattr(tiles, "_CHUNK_BYTES", 64)
    monkeypatch.setattr(tiles, "_INDEX_ENTRIES", 1)
    monkeypatch.setattr(tiles, "_FEWEST_ROWS", 3)


def test_version_1_opens_whole_here_and_in_xarray():
    assert_holds(VERSION_1, {0: 3, 1: 2, 2: 5})
    archive = Archive(VERSION_1)
    assert archive.problem.space == SPACE
    assert archive.point(1)["modes"] == pytest.approx([0.92, 0.4])
    dataset = xarray.open_zarr(VERSION_1)
    assert dataset["frames"].dims == ("simulation", "time", "channel", "x")
    assert dataset["frames"].sel(simulation=2, channel="v")[1, 0] == 2012
    assert dataset["point.scheme"].values.tolist() == ["weno", "weno", "weno"]
    assert dataset["interval"].values.tolist() == [0.5] * 3
    assert dataset["point.length"].values.tolist() == [7, 5, 2]


def test_points_come_back_as_the_solver_saw_them(path):
    write(path, [2, 2])
    write(path, [2, 2, 2], first=2)
    archive = Archive(path)
    assert [archive.point(n) for n in range(5)] == [SPACE.point(samples.unit(n)) for n in range(5)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_commits_cuts_and_kills_leaves_what_was_committed(path, small_tiles, seed):
    random, numbers = np.random.default_rng(seed), itertools.count(1)
    writer, committed, open_rows = write(path, [4]), {0: 4}, {}
    for action in random.choice(["add"] * 9 + ["commit"] * 2 + ["kill", "cut"], 30):
        if action == "add":
            add(writer, number := next(numbers), length := int(random.choice([1, 2, 5, 17, 20])))
            open_rows[number] = length
        elif action == "commit":
            writer.commit()
            committed, open_rows = committed | open_rows, {}
        else:
            kept = len(committed) if action == "kill" else int(random.integers(len(committed) + 1))
            (writer := ArchiveWriter(path, PROBLEM)).cut(kept)
            committed, open_rows = dict(list(committed.items())[:kept]), {}
    assert_holds(path, committed)


@pytest.mark.slow
def test_a_kill_between_any_two_files_of_a_commit_leaves_the_earlier_archive(path, monkeypatch):
    writer, write_file = write(path, [3, 2]), module.write_atomically

    def checking(file, data):
        assert [number for number, _ in samples.contents(path)] == [0, 1]
        write_file(file, data)

    add(writer, 2, 9)
    monkeypatch.setattr(module, "write_atomically", checking)
    writer.commit()
    assert_holds(path, {0: 3, 1: 2, 2: 9})


@pytest.mark.slow
def test_files_stay_few(path):
    write(path, [2] * 2100)
    assert sum(file.is_file() for file in path.rglob("*")) == 25
    np.testing.assert_array_equal(next(Archive(path).blocks(2099)), samples.frames(2099, 2))


def test_a_long_trajectory_is_written_and_read_in_little_memory(path):
    frame, point = np.ones((1, 2, 2**15), np.float32), SPACE.point(samples.unit(0))
    writer = ArchiveWriter(path, PROBLEM)
    tracemalloc.start()
    writer.add(Row(0, "uniform", point), (160, 2, 2**15), (frame * t for t in range(160)))
    written = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    writer.commit()
    archive = Archive(path)
    tracemalloc.start()
    firsts = [value for block in archive.blocks(0, 5, 150) for value in block[:, 0, 0].tolist()]
    read = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert firsts == list(range(5, 150))
    assert max(written, read) < 5 * 2**20


@pytest.mark.parametrize("file", ["frames/c.0.0.0.0", "length/c.0", "point.viscosity/c.0"])
@pytest.mark.parametrize("harm", ["delete", "cut", "alter"])
def test_damage_is_named_and_never_read_as_data(path, file, harm):
    shutil.copytree(VERSION_1, path)
    data = (path / file).read_bytes()
    (path / file).unlink()
    if harm != "delete":
        middle = len(data) - 60 if "frames" in file else 16
        end = b"" if harm == "cut" else bytes([data[middle] ^ 1]) + data[middle + 1 :]
        (path / file).write_bytes(data[:middle] + end)
    with pytest.raises(DamagedError):
        samples.contents(path)


def test_a_newer_version_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, "VERSION", 2)
        write(path, [2])
    with pytest.raises(CampaignError, match="upgrade"):
        find_archive(path)

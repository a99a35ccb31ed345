"""Runs on meshes in held-out sets and archives."""

import tracemalloc

import numpy as np
import pytest
import zarr
from msgspec.structs import astuple

from ogas_hpc.domain import Problem, Real, Space, Trajectory
from ogas_hpc.solvers.replay import replayed
from ogas_hpc.store import entries, lazy
from ogas_hpc.store.archive import Archive
from ogas_hpc.store.archive_writer import ArchiveWriter, Row
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.store.tiles import Tiles
from tests.mesh_data.runs import KIND, Node, frames, weights

PROBLEM = Problem(name="", space=Space({"x": Real(0, 1)}), conditioning=(), mesh=KIND)
RUNS = [(300, [False] * 3), (1, [False]), (9000, [False, False, True, False])]


def trajectory(simulation, points, moves):
    run = frames(simulation, points, moves)
    meshes = tuple(frame.geometry for frame in (run if any(moves) else run[:1]))
    return Trajectory(simulation, np.zeros(1), np.array(run), meshes)


def same(meshes, others):
    pairs = zip(map(astuple, meshes), map(astuple, others), strict=True)
    arrays = [pair for both in pairs for pair in zip(*both, strict=True)]
    return all(np.array_equal(a, b) and a.dtype == b.dtype for a, b in arrays)


@pytest.mark.parametrize("read_whole", [0, 2**30])
def test_a_held_out_set_gives_back_whole_meshes(tmp_path, monkeypatch, read_whole):
    monkeypatch.setattr(entries, "READ_WHOLE", read_whole)
    monkeypatch.setattr(entries, "PIECE", 100)
    monkeypatch.setattr(lazy, "PIECE", 100)
    runs, held = [trajectory(number, *run) for number, run in enumerate(RUNS)], HeldOut(tmp_path)
    for run in runs:
        held.add(run)
        held.flush()
    for run, read in zip(runs, HeldOut(tmp_path).trajectories(), strict=True):
        assert same(read.meshes, run.meshes)
        for index in np.s_[-1, -1:, [0, 0], ..., (0, 1), (..., 0), (..., [0, -1]), :, None]:
            assert np.array_equal(read.frames[index], run.frames[index])
        for index in np.s_[5:200:7, ::-3, 10**6 :]:
            assert np.array_equal(read.frames[0][..., index], run.frames[0][..., index])
            assert np.array_equal(read.meshes[0].weights[index], run.meshes[0].weights[index])


def test_a_large_held_out_run_is_read_only_where_it_is_sliced(tmp_path):
    (frame,), held = frames(0, 200_000, [False]), HeldOut(tmp_path)
    values = np.broadcast_to(frame.values, (12, *frame.values.shape))
    held.add(Trajectory(0, np.zeros(1), values, (frame.geometry,)))
    held.flush()
    tracemalloc.start()
    (read,) = held.trajectories()
    assert np.array_equal(read.frames[7][..., 5000:6000], frame.values[..., 5000:6000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4


def archive_of(path, runs):
    writer = ArchiveWriter(path, PROBLEM)
    for run in runs:
        writer.add_trajectory(Row(run.simulation, "uniform", {"x": 0.5}), run)
    writer.commit()
    return Archive(path)


@pytest.mark.slow
def test_an_archive_replays_meshes_as_they_were_also_after_a_rollback(tmp_path):
    runs = [trajectory(number, *run) for number, run in enumerate(RUNS)]
    archive_of(tmp_path, [runs[0], runs[2]])
    ArchiveWriter(tmp_path, PROBLEM).cut(1)
    archive = archive_of(tmp_path, runs[1:])
    for row, run in enumerate(runs):
        read = [frame for (frame,) in replayed(archive, row)]
        assert np.array_equal(read, run.frames)
        assert same([frame.geometry for frame in read[: len(run.meshes)]], run.meshes)


@pytest.mark.slow
def test_zarr_alone_reads_an_archive_of_meshes(tmp_path):
    archive_of(tmp_path, [trajectory(number, *run) for number, run in enumerate(RUNS)])
    group = zarr.open_group(tmp_path, mode="r")
    length, points = int(group["length"][0]), int(group["points"][0])
    values = group["frames"][0, : length * points].reshape(length, points, -1)
    geometry = group["geometry"][0, :points]
    assert np.array_equal(values[2, :, 2], geometry[:, 0])
    assert np.array_equal(geometry[:, 0], geometry[:, -1])


@pytest.mark.slow
def test_an_archive_serves_new_unbiased_subsets_and_reads_little_else(tmp_path, monkeypatch):
    points, read, whole = 400_000, [], Tiles.read
    archive = archive_of(tmp_path, [trajectory(0, points, [False])])

    def counting(tiles, *arguments):
        for block in whole(tiles, *arguments):
            read.append(4 * tiles.frames * tiles.shape[0])
            yield block

    monkeypatch.setattr(Tiles, "read", counting)
    with Node(window=1, keep=1000, points=1000, favour={"wall": 0.3}) as node:
        subsets = [next(replayed(archive, 0, node.campaign, seed))[0] for seed in range(2)]
        assert sum(read) / 2 < archive.size(0) / 5
        assert len(np.intersect1d(*(subset.values[2] for subset in subsets))) < 200
        node.start(0, subsets[:1]).finish()
        drawn = node.draw(1).drawn
    assert drawn.geometry.regions.mean() == pytest.approx(0.32, abs=0.02)
    assert drawn.nodes.sum() == pytest.approx(points, rel=1e-4)
    volume = (drawn.nodes * drawn.geometry.weights).sum()
    assert volume == pytest.approx(weights(points).sum(), rel=0.03)

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from ogas_hpc.domain import CampaignError, Trajectory
from ogas_hpc.store.held_out import HeldOut
from tests.store.states import assert_same, files_in, flip

PROBLEM = {"solver": "kdv1d", "seed": 0, "grid": (128,), "bounds": np.array([0.0, 1.0])}


def trajectory(simulation, frames=3, width=4):
    values = np.full((frames, 1, width), simulation, np.float32)
    return Trajectory(simulation, np.array([simulation / 7]), values)


def fill(folder, simulations, width=4, **sizes):
    held_out = HeldOut(Path(folder), **sizes)
    held_out.claim(PROBLEM)
    for simulation in simulations:
        held_out.add(trajectory(simulation, width=width))
    held_out.flush()
    return held_out


def numbers(folder, *share):
    found = list(HeldOut(folder).trajectories(*share))
    for each in found:
        assert (each.frames == each.simulation).all()
        assert_same(each.unit, trajectory(each.simulation).unit)
    return [each.simulation for each in found]


def shards(folder):
    return sorted(folder.glob("*.zip"))


def test_only_what_was_flushed_has_ended_and_done_beats_failed(tmp_path):
    held_out = HeldOut(tmp_path / "new")
    assert numbers(tmp_path / "new") == []
    held_out.add_failure(0, np.zeros(1), "lost")
    held_out.add(trajectory(0))
    held_out.add_failure(1, np.zeros(1), "diverged")
    assert held_out.ended() == (set(), set())
    held_out.flush()
    assert held_out.ended() == ({0}, {1})
    assert numbers(tmp_path / "new") == [0]


def test_a_set_is_extended_and_a_smaller_campaign_reads_its_start(tmp_path):
    fill(tmp_path, [2, 0, 1])
    fill(tmp_path, [4, 3])
    assert numbers(tmp_path) == [0, 1, 2, 3, 4]
    assert [numbers(tmp_path, 4, rank, 3) for rank in range(3)] == [[0, 3], [1], [2]]


def test_a_duplicate_is_read_once_and_does_not_displace_the_first(tmp_path):
    fill(tmp_path, [0, 1, 1], width=4)
    fill(tmp_path, [1], width=5)
    assert [each.frames.shape[-1] for each in HeldOut(tmp_path).trajectories()] == [4, 4]


def test_another_problem_is_refused_and_told_what_differs(tmp_path):
    fill(tmp_path, [0])
    with pytest.raises(CampaignError, match="differ in seed, bounds"):
        HeldOut(tmp_path).claim(PROBLEM | {"seed": 1, "bounds": np.array([0.0, 2.0])})
    assert numbers(tmp_path) == [0]


def test_of_different_problems_that_claim_at_once_one_wins(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        claims = [pool.submit(HeldOut(tmp_path).claim, {"seed": seed}) for seed in range(6)]
    errors = [claim.exception() for claim in claims if claim.exception()]
    assert [type(error) for error in errors] == [CampaignError] * 5
    assert [path.name for path in tmp_path.iterdir()] == ["problem.zarr"]


def test_a_damaged_shard_is_named_and_left_out_until_it_is_simulated_again(tmp_path, caplog):
    fill(tmp_path, [0])
    held_out = fill(tmp_path, [1], width=1000)
    assert held_out.ended()[0] == {0, 1}
    flip(damaged := shards(tmp_path)[1])
    assert HeldOut(tmp_path).ended()[0] == {0}
    assert damaged.name in caplog.text
    assert numbers(tmp_path) == [0]
    held_out.add(trajectory(1))
    held_out.flush()
    assert numbers(tmp_path) == [0, 1]
    damaged.write_bytes(b"")
    assert numbers(tmp_path) == [0, 1]


def test_flushing_after_each_small_simulation_keeps_one_shard_under_a_reader(tmp_path):
    held_out = fill(tmp_path, [0, 1])
    reader = HeldOut(tmp_path).trajectories()
    assert next(reader).simulation == 0
    for simulation in range(2, 12):
        held_out.add(trajectory(simulation))
        held_out.flush()
        assert held_out.ended()[0] == set(range(simulation + 1))
    assert [each.simulation for each in reader] == [1]
    assert len(shards(tmp_path)) == 1


def test_a_full_shard_is_closed_unasked_and_threads_lose_nothing(tmp_path):
    held_out = HeldOut(tmp_path, full=20 * trajectory(0).frames.nbytes)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(held_out.add, map(trajectory, range(100))))
    assert numbers(tmp_path) == list(range(100))
    assert len(shards(tmp_path)) == 5


def test_what_a_long_dead_writer_left_is_deleted_and_a_live_one_is_spared(tmp_path):
    dead, alive = HeldOut(tmp_path), HeldOut(tmp_path)
    dead.add(trajectory(0))
    [partial] = tmp_path.iterdir()
    os.utime(partial, (0, 0))
    alive.add(trajectory(1))
    HeldOut(tmp_path).claim(PROBLEM)
    alive.flush()
    assert not partial.exists()
    assert numbers(tmp_path) == [1]


@pytest.mark.slow
def test_several_processes_fill_one_set_and_one_repeats_another(tmp_path):
    code = "import sys; from tests.store.test_held_out import fill; fill(sys.argv[1], range({}))"
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", code.format(span), tmp_path], cwd=Path(__file__).parents[2]
        )
        for span in ("0, 10", "10, 20", "10, 20")
    ]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert numbers(tmp_path) == list(range(20))


@pytest.mark.slow
def test_ten_thousand_simulations_of_200_frames_take_a_handful_of_files(tmp_path):
    held_out = HeldOut(tmp_path)
    for simulation in range(10_000):
        held_out.add(trajectory(simulation, frames=200))
        if simulation % 2500 == 2499:
            held_out.flush()
    assert numbers(tmp_path) == list(range(10_000))
    assert len(files_in(tmp_path)) < 5

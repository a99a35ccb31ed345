import errno
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import zarr

from ogas_hpc.domain import CampaignError
from ogas_hpc.store import checkpoints as module
from ogas_hpc.store.checkpoints import Checkpoint, Checkpoints, DamagedError, write_part
from tests.store.states import assert_same, assert_whole, files_in, flip, parts_at, save

ROOT = Path(__file__).parents[2]


@pytest.fixture
def checkpoints(tmp_path):
    checkpoints = Checkpoints(tmp_path / "campaign")
    save(checkpoints, 1)
    save(checkpoints, 2)
    return checkpoints


def steps(checkpoints):
    return [Checkpoint(path).step for path in checkpoints.paths()]


def test_a_new_campaign_has_none(tmp_path):
    assert Checkpoints(tmp_path).newest_whole() == (None, [])
    Checkpoints(tmp_path).clear_staging()
    assert not list(tmp_path.iterdir())


def test_the_newest_reads_back_after_a_move_true_zeros_included(checkpoints, tmp_path):
    moved = checkpoints.folder.parent.rename(tmp_path / "moved [1] $(x)")
    checkpoint, damaged = Checkpoints(moved).newest_whole()
    assert (checkpoint.step, damaged) == (2, [])
    assert_whole(checkpoint)


def test_plain_zarr_opens_a_checkpoint(checkpoints):
    group = zarr.open(checkpoints.paths()[-1], mode="r")
    assert group.attrs["step"] == 2
    assert sorted(group) == ["ledger", "surrogate"]
    dtype, start, shape = group["surrogate"].attrs["state"]["weights"]["$array"]
    weights = group["surrogate"][dtype][start : start + np.prod(shape)].reshape(shape)
    assert_same(weights, parts_at(2)["surrogate"]["weights"])


def test_order_is_that_of_commits_after_a_rollback_or_a_repeated_step(checkpoints):
    save(checkpoints, 0)
    assert steps(checkpoints) == [2, 0]
    newest = save(checkpoints, 0)
    assert steps(checkpoints) == [0, 0]
    assert checkpoints.newest_whole()[0].path == newest


HARMS = {
    "missing": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "longer": lambda path: path.write_bytes(path.read_bytes() + b" "),
    "altered": flip,
}


@pytest.mark.parametrize("harm", HARMS)
def test_harm_to_any_file_is_named_and_the_checkpoint_before_is_used(checkpoints, harm):
    newest = checkpoints.paths()[-1]
    for file in files_in(newest):
        original = file.read_bytes()
        HARMS[harm](file)
        for parts in (None, ["surrogate", "ledger"]):
            checkpoint, [damage] = checkpoints.newest_whole(parts)
            assert (checkpoint.step, damage.path) == (1, newest)
            assert damage.cause.startswith(f"{file.relative_to(newest)}: ")
            assert_whole(checkpoint)
        with pytest.raises(DamagedError):
            assert_whole(Checkpoint(newest))
        file.write_bytes(original)


def test_every_byte_of_the_manifest_is_checked_its_version_too(checkpoints):
    manifest = checkpoints.paths()[-1] / "zarr.json"
    for position in range(manifest.stat().st_size):
        flip(manifest, position)
        with pytest.raises(DamagedError):
            Checkpoint(manifest.parent)
        flip(manifest, position)


def test_a_part_from_another_checkpoint_is_damage(checkpoints):
    old, new = checkpoints.paths()
    shutil.copytree(old / "ledger", new / "ledger", dirs_exist_ok=True)
    assert checkpoints.newest_whole()[0].step == 1


def test_a_reader_is_not_held_up_by_damage_to_parts_that_it_does_not_need(checkpoints):
    shutil.rmtree(checkpoints.paths()[-1] / "ledger")
    save(Checkpoints(checkpoints.folder.parent, keep=3), 3, {"ledger": {}})
    checkpoint, damaged = checkpoints.newest_whole(["surrogate"])
    assert (checkpoint.step, damaged) == (2, [])


def test_a_newer_format_asks_for_an_upgrade_and_is_not_damage(checkpoints, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, "VERSION", 2)
        save(checkpoints, 3)
    with pytest.raises(CampaignError, match="upgrade") as raised:
        checkpoints.newest_whole()
    assert not isinstance(raised.value, DamagedError)


def test_running_out_of_file_descriptors_is_not_damage(checkpoints, monkeypatch):
    def refuse(_path):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(Path, "read_bytes", refuse)
    with pytest.raises(OSError, match="Too many"):
        checkpoints.newest_whole()


def test_what_is_set_aside_is_kept_and_its_name_is_not_used_again(checkpoints):
    newest = checkpoints.paths()[-1]
    flip(newest / "zarr.json")
    checkpoints.set_aside(checkpoints.newest_whole()[1])
    checkpoints.clear_staging()
    assert steps(checkpoints) == [1]
    assert save(checkpoints, 2) != newest
    assert files_in(newest.with_suffix(".zarr.damaged"))


def test_a_damaged_checkpoint_does_not_count_as_kept(checkpoints, caplog):
    flip(checkpoints.paths()[-1] / "surrogate/float32/c.0")
    save(checkpoints, 3)
    assert steps(checkpoints) == [1, 2, 3]
    assert "float32/c.0" in caplog.text
    save(checkpoints, 4)
    assert steps(checkpoints) == [3, 4]
    assert len(list(checkpoints.folder.iterdir())) == 2


def test_a_reader_survives_pruning_after_it_chose(checkpoints):
    checkpoint, _ = checkpoints.newest_whole(["surrogate"])
    save(checkpoints, 3)
    save(checkpoints, 4)
    assert_same(checkpoint.read("surrogate"), parts_at(2)["surrogate"])


def test_a_reader_survives_pruning_while_it_reads(checkpoints, monkeypatch):
    def overtaken(checkpoint, names):
        monkeypatch.undo()
        save(checkpoints, 3)
        save(checkpoints, 4)
        checkpoint.fetch(names)

    monkeypatch.setattr(Checkpoint, "fetch", overtaken)
    checkpoint, damaged = checkpoints.newest_whole(["surrogate"])
    assert (checkpoint.step, damaged) == (4, [])


def test_commit_waits_for_a_file_that_appears_late(checkpoints, tmp_path):
    staging = checkpoints.begin(3)
    for name, state in parts_at(3).items():
        write_part(staging, name, state)
    chunk = staging / "ledger/int64/c.0"
    late = threading.Timer(0.1, chunk.rename(tmp_path / "in flight").rename, [chunk])
    late.start()
    assert_whole(Checkpoint(checkpoints.commit(staging, list(parts_at(3)))))
    late.join()


def test_a_part_that_never_comes_commits_nothing(checkpoints):
    with pytest.raises(CampaignError, match="did not arrive") as raised:
        checkpoints.commit(checkpoints.begin(3), ["buffer-1"], patience=0)
    assert "buffer-1" in str(raised.value)
    assert steps(checkpoints) == [1, 2]


def test_every_file_and_folder_is_synced_before_the_rename(checkpoints, monkeypatch):
    synced, before, fsync = set(), checkpoints.paths(), os.fsync

    def record(descriptor):
        if checkpoints.paths() == before:
            synced.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    path = save(checkpoints, 3)
    assert {each.stat().st_ino for each in [path, *path.rglob("*")]} <= synced


def test_files_do_not_grow_with_tensors_and_memory_does_not_double(checkpoints):
    state = {"layers": [np.full(1 << 14, index, np.float32) for index in range(512)]}
    tracemalloc.start()
    try:
        path = save(checkpoints, 3, {"surrogate": state})
        writing = tracemalloc.get_traced_memory()[1]
        found = Checkpoint(path).read("surrogate")
        reading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same(found, state)
    assert len(files_in(path)) == 4
    assert writing < 8 << 20
    assert reading < (32 + 8) << 20


def test_readers_import_no_zarr(checkpoints):
    code = """import sys, pathlib
from ogas_hpc.store.checkpoints import Checkpoints
assert Checkpoints(pathlib.Path(sys.argv[1])).newest_whole()[0].read("ledger")["step"] == 2
assert "zarr" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code, checkpoints.folder.parent], check=True)


@pytest.mark.slow
def test_a_writer_killed_at_any_file_call_leaves_two_whole_checkpoints(checkpoints, tmp_path):
    out = tmp_path / "killed"
    command = [sys.executable, "-m", "tests.store.killed_writer", checkpoints.folder.parent, out]
    subprocess.run(command, cwd=ROOT, check=True)
    outcomes = set()
    for campaign in out.iterdir():
        left = Checkpoints(campaign)
        outcomes.add(tuple(steps(left)))
        for path in left.paths():
            assert_whole(Checkpoint(path))
        left.clear_staging()
        save(left, 4)
        assert sorted(left.folder.iterdir()) == left.paths()
        assert len(left.paths()) == 2
    assert outcomes == {(1, 2), (1, 2, 3), (2, 3)}

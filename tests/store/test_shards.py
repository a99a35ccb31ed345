import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import zarr

from ogas_hpc.domain import CampaignError
from ogas_hpc.store import shards
from ogas_hpc.store.shards import DamagedError, Shard, ShardWriter
from tests.store.states import assert_same, flip


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shard.zarr.zip"


def write(path, *entries):
    writer = ShardWriter(path)
    for index, frames in enumerate(entries):
        writer.add({"index": index, "unit": np.array([0.5])}, np.array_split(frames, 3))
    writer.close()


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


@pytest.mark.parametrize("width", [0, 1, 1 << 15, 70_001])
def test_any_stretch_of_any_entry_reads_back_and_plain_zarr_agrees(path, width):
    entries = [noise(7, 1, width), noise(0, 2), np.zeros((3, 3, width), np.float32)]
    write(path, *entries)
    shard = Shard(path)
    shard.verify()
    for index, frames in enumerate(entries):
        assert_same(shard.entries[index], {"index": index, "unit": np.array([0.5])})
        for start, stop in [(0, None), (2, 5), (1, 99), (4, 4), (99, None)]:
            assert_same(shard.read(index, start, stop), frames[start:stop])
    with zarr.storage.ZipStore(path) as store:
        flat = zarr.open(store, mode="r")["frames"][:]
    assert_same(flat, np.concatenate([frames.ravel() for frames in entries]))


def test_a_shard_appears_only_at_close_and_an_abandoned_one_leaves_nothing(path):
    kept, dropped = ShardWriter(path), ShardWriter(path.with_name("other"))
    kept.add({}, [noise(2, 3)])
    dropped.add({}, [noise(2, 3)])
    assert kept.size == 24
    assert not path.exists()
    kept.close()
    dropped.abandon()
    assert list(path.parent.iterdir()) == [path]


def test_frames_of_changing_shape_are_refused(path):
    with pytest.raises(ValueError, match="shape"):
        ShardWriter(path).add({}, [noise(1, 2), noise(1, 3)])


def test_writing_streams_from_a_reused_block_in_bounded_memory(path):
    block = np.empty((3, 50_000), np.float32)

    def blocks():
        for value in range(50):
            block[:] = value
            yield block

    tracemalloc.start()
    try:
        writer = ShardWriter(path)
        writer.add({}, blocks())
        writer.close()
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()
    assert Shard(path).read(0)[::3, -1].tolist() == list(range(50))


def test_damage_is_named_and_spares_the_frames_elsewhere(path):
    frames = noise(5, 1 << 18)
    write(path, frames)
    flip(path)
    assert_same(Shard(path).read(0, 0, 2), frames[:2])
    for use in (Shard.verify, lambda shard: shard.read(0, 2, 3)):
        with pytest.raises(DamagedError, match=path.name):
            use(Shard(path))


def test_a_missing_or_cut_shard_is_damage(path):
    with pytest.raises(DamagedError, match="missing"):
        Shard(path)
    write(path, noise(4, 4))
    whole = path.read_bytes()
    for size in range(0, len(whole), 37):
        path.write_bytes(whole[:size])
        with pytest.raises(DamagedError):
            Shard(path)


@pytest.mark.slow
def test_no_altered_byte_gives_a_wrong_value_or_another_error(path):
    frames = noise(4, 4)
    write(path, frames)
    whole = path.read_bytes()
    for position in range(len(whole)):
        for mask in (0x01, 0x08, 0xFF):
            altered = bytearray(whole)
            altered[position] ^= mask
            path.write_bytes(altered)
            with suppress(DamagedError):
                shard = Shard(path)
                assert_same(shard.entries, [{"index": 0, "unit": np.array([0.5])}])
                assert_same(shard.read(0), frames)


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shards, "VERSION", 2)
        write(path)
    with pytest.raises(CampaignError, match="upgrade"):
        Shard(path)

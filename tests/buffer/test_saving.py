import threading

import numpy as np
import pytest

from ogas_hpc.buffer import saving, shards_in_use
from ogas_hpc.store.checkpoints import Checkpoint, Checkpoints, write_part
from ogas_hpc.store.shards import Shard, ShardWriter
from tests.buffer.helpers import FRAME, Node, attempt

LONG = 300


def filled(simulations, blocks=(2, 3), **settings):
    node = Node(policy="fifo", **settings)
    for simulation in simulations:
        node.simulate(attempt(simulation), blocks)
    return node


def restored(folder, tables, node=0, done=lambda _: True, **settings):
    new = Node(policy="fifo", **settings)
    return new, new.buffer.restore(folder, tables, done, node)


def windows(simulations, starts=range(3)):
    return [(attempt(simulation), start) for simulation in simulations for start in starts]


@pytest.fixture
def gate(monkeypatch):
    """Stops a shard's writer after its first block, until the test opens the gate."""
    reached, opened = threading.Event(), threading.Event()

    class SlowWriter(ShardWriter):
        def add(self, meta, blocks):
            def slowly():
                for block in blocks:
                    yield block
                    reached.set()
                    assert opened.wait(LONG)

            super().add(meta, slowly())

    monkeypatch.setattr(saving, "ShardWriter", SlowWriter)
    yield reached, opened
    opened.set()


def test_a_restored_buffer_holds_the_same_windows_and_knows_which_were_seen(tmp_path):
    node = filled(range(3))
    node.simulate(attempt(3), [2])
    node.draw(4)
    checkpoints = Checkpoints(tmp_path)
    staging = checkpoints.begin(1)
    write_part(staging, "buffer", node.buffer.save(tmp_path, "a", LONG))
    table = Checkpoint(checkpoints.commit(staging, ["buffer"])).read("buffer")

    new, again = restored(tmp_path, [table])
    assert again == []
    assert new.buffer.fill() == node.buffer.fill()
    assert new.draw(6) == node.draw(6) == [*windows(range(3))[4:], (attempt(3), 0)]
    assert new.held() == {*windows(range(3)), (attempt(3), 0)}
    assert not new.begin(attempt(0))


def test_restoring_twice_gives_the_same_random_draws(tmp_path):
    node = filled(range(5))
    node.draw(9, peek=True)
    table = node.buffer.save(tmp_path, "a", LONG)
    first, second = (restored(tmp_path, [table])[0] for _ in range(2))
    assert first.draw(20, peek=True) == second.draw(20, peek=True) == node.draw(20, peek=True)


def test_open_attempts_and_those_not_done_are_left_out(tmp_path):
    node = filled(range(3))
    node.begin(attempt(3))
    node.send(attempt(3), 5)
    table = node.buffer.save(tmp_path, "a", LONG)
    new, again = restored(tmp_path, [table], done=lambda of: of.simulation != 1)
    assert (again, new.held()) == ([], set(windows([0, 2])))
    assert new.begin(attempt(1))


def test_an_attempt_repeated_after_a_rollback_is_not_mistaken_for_the_first(tmp_path):
    table = filled(range(4)).buffer.save(tmp_path, "a", LONG)
    node, _ = restored(tmp_path, [table], done=lambda of: of.simulation != 3)
    node.simulate(attempt(3), [7])
    new, again = restored(tmp_path, [node.buffer.save(tmp_path, "b", LONG)])
    assert (again, new.held()) == ([], {*windows(range(3)), *windows([3], range(5))})


def test_the_rest_of_a_trajectory_longer_than_the_buffer_is_restored(tmp_path):
    node = Node(8 * FRAME, policy="fifo")
    node.begin(attempt(0))
    for time in range(30):
        node.send(attempt(0))
        if 2 <= time < 28:
            node.draw(1)
    node.buffer.finish(attempt(0))
    new, again = restored(tmp_path, [node.buffer.save(tmp_path, "a", LONG)], size=8 * FRAME)
    assert (again, new.held()) == ([], set(windows([0], range(22, 28))))
    assert new.draw(2) == windows([0], [26, 27])


@pytest.mark.parametrize("nodes", [1, 2, 3])
def test_any_number_of_nodes_share_the_attempts_out_once(tmp_path, nodes):
    old = [filled(range(4)), filled(range(4, 7))]
    tables = [node.buffer.save(tmp_path, f"n{at}", LONG) for at, node in enumerate(old)]
    shares = [restored(tmp_path, tables, node, nodes=nodes) for node in range(nodes)]
    assert all(again == [] and new.held() for new, again in shares)
    held = [window for new, _ in shares for window in new.held()]
    assert (len(held), set(held)) == (21, set(windows(range(7))))


def test_a_smaller_buffer_keeps_unseen_attempts_first_and_runs_the_other_unseen_again(tmp_path):
    node = filled(range(6))
    node.draw(9)
    new, again = restored(tmp_path, [node.buffer.save(tmp_path, "a", LONG)], size=10 * FRAME)
    assert (again, new.held()) == ([3], set(windows([4, 5])))


@pytest.mark.parametrize("damage", ["missing", "cut", "altered"])
def test_only_the_simulations_of_a_bad_shard_run_again(tmp_path, damage, caplog):
    node = filled(range(3))
    node.buffer.save(tmp_path, "good", LONG)
    node.simulate(attempt(3), [5])
    table = node.buffer.save(tmp_path, "bad", LONG)
    data = bytearray((tmp_path / "bad").read_bytes())
    (tmp_path / "bad").unlink()
    data[FRAME] ^= 1
    if damage != "missing":
        (tmp_path / "bad").write_bytes(data[:FRAME] if damage == "cut" else data)
    new, again = restored(tmp_path, [table])
    assert (again, new.held()) == ([3], set(windows(range(3))))
    assert new.buffer.fill().bytes == 15 * FRAME
    assert str(tmp_path / "bad") in caplog.text
    assert new.begin(attempt(3))


def test_a_save_writes_only_what_is_new(tmp_path):
    node = filled(range(4))
    node.buffer.save(tmp_path, "a", LONG)
    assert shards_in_use(node.buffer.save(tmp_path, "b", LONG)) == {"a"}
    node.simulate(attempt(4), [5])
    assert shards_in_use(node.buffer.save(tmp_path, "c", LONG)) == {"a", "c"}
    assert Shard(tmp_path / "c").entries[-1] == {"whole": [0]}
    assert not (tmp_path / "b").exists()


def test_shards_stay_few_and_suffice_alone(tmp_path):
    node = Node(4096 * FRAME, shape=(1, 16), policy="fifo")
    lengths = range(40, 10, -1)  # Ever smaller writes are the worst case for merging.
    for simulation, length in enumerate(lengths):
        node.simulate(attempt(simulation), [length])
        table = node.buffer.save(tmp_path, f"s{simulation}", LONG)
        assert len(shards_in_use(table)) <= saving.MAX_SHARDS
        for path in tmp_path.iterdir():
            if path.name not in shards_in_use(table):
                path.unlink()
    new, again = restored(tmp_path, [table], size=4096 * FRAME, shape=(1, 16))
    count = sum(lengths) - 2 * len(lengths)
    assert (again, set(new.draw(count))) == ([], set(node.draw(count)))


def test_a_late_shard_costs_only_unseen_simulations_and_counts_once_it_lands(tmp_path, gate):
    reached, opened = gate
    node = filled([0])
    opened.set()
    node.buffer.save(tmp_path, "a", LONG)
    opened.clear()
    node.simulate(attempt(1), [3])
    node.draw(4)
    node.simulate(attempt(2), [3])
    node.buffer.drop(attempt(0))
    node.simulate(attempt(3), [3])
    reached.clear()
    table = node.buffer.save(tmp_path, "late", 0)
    assert reached.wait(LONG)
    assert shards_in_use(node.buffer.save(tmp_path, "never", 0)) == {"late"}
    assert restored(tmp_path, [table])[1] == [1, 2, 3]  # An empty buffer wants the seen one too.

    opened.set()
    assert shards_in_use(node.buffer.save(tmp_path, "b", LONG)) == {"late"}
    new, again = restored(tmp_path, [table])
    assert (again, new.draw(2)) == ([], windows([2, 3], [0]))


def test_a_seen_simulation_that_was_never_saved_is_not_run_again(tmp_path, gate):
    _, opened = gate
    node = filled([0], blocks=[9])
    opened.set()
    node.buffer.save(tmp_path, "a", LONG)
    opened.clear()
    node.simulate(attempt(1), [3])
    node.draw(8)
    node.simulate(attempt(2), [3])
    new, again = restored(tmp_path, [node.buffer.save(tmp_path, "late", 0)])
    assert (again, new.held()) == ([2], set(windows([0], range(7))))


@pytest.mark.parametrize(("seen", "again", "starts"), [(10, [], range(6, 10)), (3, [0], [])])
def test_eviction_during_a_write_never_saves_wrong_frames(tmp_path, gate, seen, again, starts):
    reached, opened = gate
    node = filled([0], blocks=[1] * 12, size=12 * FRAME)
    node.draw(seen)
    table = node.buffer.save(tmp_path, "a", 0)
    assert reached.wait(LONG)
    node.draw(10 - seen)
    node.simulate(attempt(1), [1] * 6)
    opened.set()
    later = node.buffer.save(tmp_path, "b", LONG)

    new, missing = restored(tmp_path, [table])
    assert (missing, new.held()) == (again, set(windows([0], starts)))
    new, missing = restored(tmp_path, [later])
    assert (missing, new.held()) == ([], node.held())


def test_a_failed_write_is_raised_and_the_next_save_makes_up_for_it(tmp_path):
    node = filled(range(2))
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        node.buffer.save(tmp_path / "file", "a", LONG)
    assert restored(tmp_path, [node.buffer.save(tmp_path, "b", LONG)])[0].held() == node.held()


def test_an_empty_buffer_saves_no_shard(tmp_path):
    table = filled([]).buffer.save(tmp_path, "a", LONG)
    new, again = restored(tmp_path, [table])
    assert (again, new.draw(1), list(tmp_path.iterdir())) == ([], None, [])
    assert np.size(table["seen"]) == 0

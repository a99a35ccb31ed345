import os
import threading
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ogas_hpc.buffer import check_buffer
from ogas_hpc.buffer.fences import Fences
from ogas_hpc.domain import Assignment, CampaignError, Problem, Space
from tests.buffer.helpers import FRAME, SHAPE, Node, attempt, campaign, frames, unit
from tests.tools.waiting import until

LONG = 300


@pytest.fixture
def pool():
    stop = threading.Event()
    with ThreadPoolExecutor(4) as executor:
        executor.wanted = lambda: not stop.is_set()
        yield executor
        stop.set()


def test_windows_span_blocks_and_train_before_their_attempt_ends():
    node = Node(policy="fifo")
    node.begin(attempt(0))
    for count in (1, 1, 3, 1):
        node.send(attempt(0), count)
    assert node.draw(4) == [(attempt(0), start) for start in range(4)]
    assert node.buffer.fill().bytes == 6 * FRAME


@pytest.mark.parametrize(("sent", "lengths"), [(1, None), (2, [2]), (3, [3])])
def test_a_short_simulation_gives_one_padded_window_if_it_has_a_transition(sent, lengths):
    node = Node(window=4)
    node.simulate(attempt(0), [1] * sent)
    batch = node.reader.draw(1, np.empty((1, 4, *SHAPE), np.float32))
    assert (batch and batch.lengths.tolist()) == lengths
    assert node.draw(1) == (lengths and [(attempt(0), 0)])


def test_fifo_follows_arrival_and_firo_shuffles_but_both_use_each_window_once():
    orders = {}
    for policy in ("fifo", "firo"):
        node = Node(policy=policy, window=1)
        for simulation in range(20):
            node.simulate(attempt(simulation), [1])
        orders[policy] = [of.simulation for _ in range(4) for of, _ in node.draw(5)]
        assert node.draw(1) is None
        node.buffer.inputs_ended()
        assert len(node.draw(50)) == 50
    assert orders["fifo"] == sorted(orders["firo"]) == list(range(20)) != orders["firo"]


def test_the_reservoir_draws_every_window_equally_whatever_the_blocks():
    node = Node(shape=(1, 4))
    node.simulate(attempt(0), [9])
    node.simulate(attempt(1), [1] * 5)
    counts = Counter(node.draw(3000))
    assert len(counts) == 10
    assert all(240 < count < 360 for count in counts.values())


def test_a_busy_reservoir_never_stalls_and_trains_on_early_frames_as_much_as_on_late_ones():
    node = Node(400 * 64, shape=(1, 16), window=2)
    starts = Counter()
    for simulation in range(300):
        node.begin(attempt(simulation))
        for _ in range(5):
            assert node.send(attempt(simulation), 2, wanted=lambda: False)
        node.buffer.finish(attempt(simulation))
        starts.update(start for _, start in node.draw(18))
    assert max(starts.values()) < 1.3 * min(starts.values())


def test_the_watermark_is_shared_between_nodes_and_latches():
    node = Node(watermark=10, nodes=2)
    node.simulate(attempt(0), [6])
    assert node.draw(1) is node.draw(1, peek=True) is None
    node.simulate(attempt(1), [3])
    assert node.draw(1)
    node.buffer.drop(attempt(0))
    assert node.draw(1) == [(attempt(1), 0)]


def test_the_watermark_gives_way_when_inputs_end():
    node = Node(watermark=1000, window=1)
    node.simulate(attempt(0), [1])
    node.buffer.inputs_ended()
    assert node.draw(3) == [(attempt(0), 0)] * 3


def test_a_peek_leaves_windows_unseen():
    node = Node(policy="fifo")
    node.simulate(attempt(0), [5])
    assert len(node.draw(8, peek=True)) == 8
    assert node.buffer.fill().unseen == 3


@pytest.mark.parametrize("policy", ["reservoir", "fifo", "firo"])
def test_a_full_buffer_blocks_the_sender_until_one_draw_frees_a_block(pool, policy):
    node = Node(30 * FRAME, policy=policy, watermark=1000)
    node.begin(attempt(0))
    for _ in range(15):
        node.send(attempt(0), 2)
    sending = pool.submit(node.send, attempt(0), 2, pool.wanted)
    until(lambda: node.draw(0) or node.reader.blocked)
    assert not sending.done()
    assert node.draw(2) == [(attempt(0), 0), (attempt(0), 1)]
    assert not node.reader.blocked
    assert sending.result(LONG)


@pytest.mark.parametrize("way", ["dropped", "unwanted", "steps spent"])
def test_a_waiting_sender_is_let_go(pool, way):
    node, wanted = Node(4 * FRAME), [True]
    node.simulate(attempt(0), [4])
    node.begin(attempt(1))
    sending = pool.submit(node.send, attempt(1), 1, lambda: wanted and pool.wanted())
    until(lambda: node.buffer.fill().blocked)
    {
        "dropped": lambda: node.buffer.drop(attempt(1)),
        "unwanted": wanted.clear,
        "steps spent": node.buffer.steps_spent,
    }[way]()
    assert sending.result(LONG) == (way == "steps spent")
    assert not node.buffer.fill().blocked


@pytest.mark.parametrize("policy", ["reservoir", "fifo", "firo"])
def test_trajectories_far_longer_than_the_buffer_are_all_seen(pool, policy):
    node = Node(24 * FRAME, policy=policy)
    sending = [pool.submit(node.simulate, attempt(at), [1, 3, 2] * 20) for at in range(3)]
    seen = set()
    while not all(sender.done() for sender in sending) or node.buffer.fill().unseen:
        seen.update(node.draw(1 if all(sender.done() for sender in sending) else 4) or ())
    assert seen == {(attempt(at), start) for at in range(3) for start in range(118)}


def test_a_buffer_too_small_for_the_open_attempts_says_so(pool):
    node = Node(4 * FRAME)
    for simulation in range(2):
        node.begin(attempt(simulation))
        node.send(attempt(simulation), 2)
    assert node.buffer.fault is None
    pool.submit(node.send, attempt(0), 1, pool.wanted)
    fault = until(lambda: node.buffer.fault)
    assert (fault.key, "2 simulations" in fault.cause) == ("buffer.size", True)
    assert not node.buffer.fill().blocked


def test_held_out_attempts_pass_a_full_buffer_and_arrive_whole():
    node = Node(4 * FRAME)
    node.simulate(attempt(0), [4])
    node.begin(lost := attempt(0, 1, "validation"))
    node.send(lost)
    node.simulate(again := attempt(0, 2, "validation"), [3, 5])
    assert not node.buffer.finish(lost)
    [(purpose, trajectory)] = node.held_out
    assert (purpose, trajectory.simulation) == ("validation", 0)
    assert np.array_equal(trajectory.frames, frames(again, 0, 8))
    assert np.array_equal(trajectory.unit, unit(0))
    assert node.held() == {(attempt(0), 0), (attempt(0), 1)}


def test_an_attempt_dropped_before_it_begins_stays_out_and_none_begins_twice():
    node = Node()
    node.buffer.drop(attempt(5, 2))
    assert [node.begin(attempt(5, number)) for number in (1, 2, 3, 3)] == [0, 0, 1, 0]


def test_a_block_that_arrives_after_a_drop_is_freed():
    node = Node()
    node.begin(attempt(0))
    late, unfilled = (node.buffer.reserve(attempt(0), 3 * FRAME, bool) for _ in range(2))
    node.buffer.drop(attempt(0))
    assert node.buffer.fill().bytes == 6 * FRAME
    node.buffer.publish(attempt(0), late, 3)
    node.buffer.release(unfilled)
    assert (node.buffer.fill().bytes, node.draw(1)) == (0, None)


def test_frames_of_another_shape_never_reach_a_batch():
    node = Node()
    node.simulate(attempt(0), [3])
    assert node.draw(1)
    node.buffer.begin(Assignment(attempt(1), unit(1)), SHAPE[::-1])
    node.send(attempt(1), 9)
    assert set(node.draw(30)) == {(attempt(0), 0)}
    assert not node.buffer.finish(attempt(1))


def test_memory_is_taken_as_frames_arrive_and_given_back_when_sizes_change():
    node = Node(capacity := 8 * 2**20, shape=(1, 2**14))
    node.buffer.steps_spent()

    def resident():
        return 512 * os.fstat(node.buffer.descriptor).st_blocks

    assert resident() == 0
    for simulation, count in enumerate([1, 2, 3, 5, 9]):
        node.simulate(attempt(simulation), [count] * (130 // count))
        assert capacity / 2 < resident() <= capacity + 4 * 2**20
    assert node.draw(8)


def test_fences_for_a_million_simulations_take_a_few_megabytes():
    tracemalloc.start()
    fences = Fences()
    assert all(fences.close(attempt(simulation)) for simulation in range(0, 10**6, 100))
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size < 6e6
    assert not fences.close(attempt(500))


def test_bookkeeping_does_not_grow_with_the_simulations_that_have_passed():
    node = Node(16 * FRAME)
    node.buffer.steps_spent()
    sizes = []
    tracemalloc.start()
    for start in (0, 300):
        for simulation in range(start, start + 300):
            node.simulate(attempt(simulation), [3])
            if simulation % 2:
                node.buffer.drop(attempt(simulation))
        ours = [tracemalloc.Filter(True, "*/ogas_hpc/buffer/*")]
        sizes.append(sum(at.size for at in tracemalloc.take_snapshot().filter_traces(ours).traces))
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 10_000


@pytest.mark.parametrize(
    ("settings", "known", "key"),
    [
        ({"size": "1 GiB"}, {"shape": (1, 256, 256), "frames": 32}, None),
        ({"size": "1 KiB"}, {}, None),
        ({"size": "1 MiB"}, {"shape": (1, 256, 256), "frames": 32}, "buffer.size"),
        ({"size": "1 MiB"}, {"shape": (1, 256, 256)}, "buffer.size"),
        ({"size": "4 MiB", "watermark": 99}, {"shape": (1, 256, 256)}, "buffer.watermark"),
        ({}, {"frames": 1}, "problem.frames"),
    ],
)
def test_settings_that_could_deadlock_or_never_train_are_refused(settings, known, key):
    problem = Problem(name="p", space=Space({}), conditioning=(), **known)
    try:
        check_buffer(campaign(**settings), problem)
    except CampaignError as error:
        assert error.key == key
    else:
        assert key is None


def test_the_size_that_a_refusal_suggests_is_accepted():
    problem = Problem(name="p", space=Space({}), conditioning=(), shape=(3, 301, 301))
    with pytest.raises(CampaignError) as refusal:
        check_buffer(campaign("1 MiB"), problem)
    check_buffer(campaign(refusal.value.fix.split('"')[1]), problem)


def test_a_long_held_out_attempt_waits_in_a_file_and_arrives_whole(monkeypatch):
    monkeypatch.setattr("ogas_hpc.buffer.passage._HELD_IN_MEMORY", 4 * FRAME)
    node = Node(4 * FRAME)
    node.simulate(long := attempt(0, 1, "validation"), [3, 5, 2])
    [(_, trajectory)] = node.held_out
    assert isinstance(trajectory.frames, np.memmap)
    assert np.array_equal(trajectory.frames, frames(long, 0, 10))


def test_held_out_blocks_wait_for_each_other_past_their_limit(monkeypatch, pool):
    monkeypatch.setattr("ogas_hpc.buffer.passage._PASSING", 2 * FRAME)
    node, first, second = Node(), attempt(0, 1, "validation"), attempt(1, 1, "validation")
    assert node.begin(first)
    assert node.begin(second)
    offset = node.buffer.reserve(first, 3 * FRAME, pool.wanted)
    assert not node.send(second, wanted=lambda: False)
    sending = pool.submit(node.send, second, 1, pool.wanted)
    node.buffer.release(offset)
    assert sending.result(LONG)
    assert node.buffer.finish(second)
    assert np.array_equal(node.held_out[0][1].frames, frames(second, 0, 1))

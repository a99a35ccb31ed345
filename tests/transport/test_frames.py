"""The contract that both transports keep."""

import contextlib
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from ogas_hpc.transport import Fenced, FrameSender, FrameServer, TransportError
from tests.transport import rig
from tests.transport.rig import BRIEF, assignment, frames, stream, until

HUGE = (1, 2**24)  # More than the kernel and the courier hold.


@pytest.fixture(scope="module", params=["socket", "mpi"])
def pair(request):
    """One connection for the tests that it must survive."""
    sink = rig.Sink()
    server = FrameServer(sink, "127.0.0.1", rig.CREDENTIALS, rig.cluster())
    sender = FrameSender(rig.address(server.port), rig.CREDENTIALS, request.param, rig.cluster())
    with contextlib.closing(server), contextlib.closing(sender):
        yield sender, sink
    assert not sink.reserved


@pytest.mark.parametrize(
    ("count", "shape"),
    [(1, (1,)), (700, (3, 5, 7)), (9, (1, 2**15)), (3, (1, 2**16)), (2, (3, 2**19 + 1))],
)
def test_frames_arrive_whole_and_in_order(pair, count, shape):
    sender, sink = pair
    stream(sender, 1000 + count, count, shape)
    assert 1000 + count in sink.finished
    assert_array_equal(sink.units[1000 + count], assignment(1000 + count).unit)
    assert_array_equal(sink.frames(1000 + count), frames(1000 + count, count, shape))


@pytest.mark.parametrize("width", [4, 2**17])
def test_a_solver_may_reuse_its_array_of_any_type_and_order(pair, width):
    sender, sink = pair
    state = np.asfortranarray(np.arange(4.0 * width).reshape(2, -1))[:, ::2]
    opened, sent = sender.open(assignment(width), state.shape), []
    for _ in range(4):
        opened.send(state)
        sent.append(state.copy())
        state += 1
    opened.finish()
    assert_array_equal(sink.frames(width), sent)


def test_hundreds_of_open_streams_do_not_mix(pair):
    sender, sink = pair
    streams = {n: sender.open(assignment(n), (1, 4)) for n in range(2000, 2600)}
    for index in range(3):
        for simulation, opened in streams.items():
            opened.send(frames(simulation, 3, (1, 4))[index])
    for simulation, opened in streams.items():
        opened.finish()
        assert_array_equal(sink.frames(simulation), frames(simulation, 3, (1, 4)))


def test_small_frames_are_packed_but_do_not_linger(pair):
    sender, sink = pair
    opened = stream(sender, 10, 200, finish=False)
    until(lambda: sum(map(len, sink.blocks.get(10, []))) == 200)
    assert len(sink.blocks[10]) < 100
    opened.finish()


def test_a_frame_of_another_shape_is_refused_not_broadcast(pair):
    opened = pair[0].open(assignment(11), (2, 8))
    with pytest.raises(ValueError, match="shape"):
        opened.send(np.zeros((1, 8), np.float32))
    opened.abort()


def test_an_aborted_attempt_is_dropped_and_a_finished_one_is_not(pair):
    sender, sink = pair
    stream(sender, 12).abort()
    stream(sender, 13, finish=False).abort()
    stream(sender, 14)
    assert sink.dropped & {12, 13, 14} == {13}


@pytest.mark.parametrize("shape", [(2, 8), (3, 2**18)])
def test_fencing_ends_one_attempt_and_spares_the_sender(pair, shape):
    sender, sink = pair
    before, during, other = (shape[0] * 10 + n for n in range(3))
    sink.dropped.add(before)
    with pytest.raises(Fenced):
        stream(sender, before, 3, shape)
    opened = stream(sender, during, 1, shape, finish=False)
    until(lambda: sink.blocks.get(during))
    sink.dropped.add(during)
    with pytest.raises(Fenced):
        while True:
            opened.send(np.zeros(shape, np.float32))
    stream(sender, other, 2, shape)
    assert (len(sink.blocks[before]), len(sink.blocks[during])) == (0, 1)
    assert_array_equal(sink.frames(other), frames(other, 2, shape))


@pytest.mark.slow
def test_back_pressure_outlasts_the_heartbeat_and_holds_no_room(transport, sink, serve, connect):
    others = set(psutil.Process().children())
    sender = connect(serve(BRIEF), transport, BRIEF)
    children = list(set(psutil.Process().children()) - others)
    sink.room.clear()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(stream, sender, 1, 2, HUGE)
        until(lambda: sink.waiting)
        before = [sum(child.cpu_times()[:2]) for child in children]
        time.sleep(2 * BRIEF)
        spent = [sum(c.cpu_times()[:2]) - b for c, b in zip(children, before, strict=True)]
        waited, held = not sending.done(), dict(sink.reserved)
        sink.room.set()
        sending.result()
    assert waited and not held
    assert all(seconds < BRIEF / 2 for seconds in spent), "a child spins"
    assert_array_equal(sink.frames(1), frames(1, 2, HUGE))


@pytest.mark.slow
def test_a_solver_that_holds_the_interpreter_is_not_taken_for_dead(transport, sink, serve, spawn):
    process, _ = spawn("compiled_sender", serve(2 * BRIEF), transport, 2 * BRIEF)
    assert process.wait() == 0
    assert (sink.finished, sink.dropped) == ({1}, set())


@pytest.mark.slow
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_sender_loses_its_open_attempts_only(transport, fault, sink, serve, spawn):
    process, imported_mpi = spawn("idle_sender", serve(BRIEF), transport, BRIEF)
    assert imported_mpi == "False"
    until(lambda: 1 in sink.blocks)
    process.send_signal(fault)
    assert until(lambda: sink.dropped) == {1}


@pytest.mark.slow
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_sender_lost_in_mid_block_frees_its_room(transport, fault, sink, serve, spawn, connect):
    sink.room.clear()
    port = serve(BRIEF)
    process, _ = spawn("flooding_sender", port, transport, BRIEF)
    until(lambda: sink.waiting)
    sink.on_reserve = lambda: process.send_signal(fault)
    sink.room.set()
    until(lambda: sink.dropped)
    assert not sink.reserved and not sink.blocks[1]
    stream(connect(port, transport, BRIEF), 2)
    assert_array_equal(sink.frames(2), frames(2, 5, (2, 8)))


@pytest.mark.slow
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_held_back_sender_notices_a_lost_server(transport, fault, spawn, connect):
    process, port = spawn("full_server", BRIEF)
    sender = connect(port, transport, BRIEF)
    process.send_signal(fault)
    with pytest.raises(TransportError) as failure:
        stream(sender, 1, 2, HUGE)
    assert not isinstance(failure.value, Fenced)


@pytest.mark.slow
def test_sigkill_leaves_no_helper_and_no_shared_memory(transport, spawn):
    server, port = spawn("full_server", 60)
    sender, _ = spawn("flooding_sender", port, transport, 60)
    children = [c for p in (server, sender) for c in psutil.Process(p.pid).children(recursive=True)]
    assert len(children) == (2 if transport == "mpi" else 1)
    files = [m.path for c in children for m in c.memory_maps() if m.path.startswith("/dev/shm")]
    for child in children:
        until(lambda c=child: _follows_parent(c))
        child.suspend()
    server.kill()
    sender.kill()
    until(lambda: not any(map(rig.running, children)))
    assert not [file for file in files if Path(file).exists()]


def _follows_parent(child):
    """A child unblocks SIGTERM just after it has asked to die with its parent."""
    return "SigBlk:\t0000000000000000" in Path(f"/proc/{child.pid}/status").read_text()


def test_closing_the_server_frees_a_sender_that_waits_for_room(sink, connect):
    server = FrameServer(sink, "127.0.0.1", rig.CREDENTIALS, rig.cluster())
    sink.room.clear()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(stream, connect(server.port, "socket"), 1)
        until(lambda: sink.waiting)
        server.close()
        assert sink.dropped == {1}
        assert isinstance(sending.exception(), TransportError)

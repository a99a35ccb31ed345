"""MPI's children may die, freeze or never start; nobody waits for ever."""

import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
import pytest
from msgspec.structs import replace
from numpy.testing import assert_array_equal

from ogas_hpc.transport import LinkClosed, TransportError, Tunnel, probe_mpi
from ogas_hpc.transport.mpi import gateways
from tests.tools.sandbox import AVAILABLE
from tests.transport import rig
from tests.transport.rig import BRIEF, CREDENTIALS, cluster, frames, helpers, stream, until

pytestmark = pytest.mark.slow
faults = pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])


@faults
def test_a_lost_gateway_is_dead_before_its_room_is_freed(fault, sink, serve, connect):
    port = serve(BRIEF)
    busy, idle = connect(port, "mpi", BRIEF), connect(port, "mpi", BRIEF)
    stream(idle, 0, 0, finish=False)
    until(lambda: 0 in sink.blocks)  # An opening may wait in the kernel for a first block.
    (gateway,) = helpers("gateway")
    alive_at_release = []
    sink.on_reserve = lambda: gateway.send_signal(fault)
    sink.on_release = lambda: alive_at_release.append(rig.running(gateway))
    with pytest.raises(TransportError):
        stream(busy, 1, 1, (1, 2**22))
    until(lambda: sink.dropped == {0, 1})
    assert alive_at_release == [False]
    with pytest.raises(TransportError, match="gateway"):
        stream(idle, 2)
    sink.on_reserve = lambda: None
    stream(connect(port, "mpi", BRIEF), 3)
    assert_array_equal(sink.frames(3), frames(3, 5, (2, 8)))


@faults
def test_a_lost_courier_fails_its_own_sender_only(fault, sink, serve, connect):
    port = serve(BRIEF)
    unlucky = connect(port, "mpi", BRIEF)
    (courier,) = helpers("courier")
    other = connect(port, "mpi", BRIEF)
    courier.send_signal(fault)
    with pytest.raises(TransportError):
        stream(unlucky, 1)
    until(lambda: not rig.running(courier) and not sink.reserved)
    stream(other, 2)
    assert sink.finished == {2}


def test_a_courier_that_overtakes_its_knock_is_still_served(monkeypatch, sink, serve, connect):
    knock, lanes = gateways.Lane.knock, []
    monkeypatch.setattr(gateways.Lane, "knock", lambda lane: lanes.append(lane))
    port = serve()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(connect, port, "mpi")
        until(lambda: lanes)
        second = pool.submit(connect, port, "mpi")
        until(lambda: len(lanes) == 2)
        knock(lanes[1])
        wait([first, second], return_when="FIRST_COMPLETED")
        knock(lanes[0])
    stream(first.result(), 1)
    stream(second.result(), 2)
    assert sink.finished == {1, 2}


def test_a_gateway_retires_before_it_has_had_too_many_clients(monkeypatch, sink, serve, connect):
    monkeypatch.setattr(gateways, "MAX_CLIENTS", 1)
    port = serve()
    first = connect(port, "mpi")
    (old,) = helpers("gateway")
    second = connect(port, "mpi")
    stream(first, 1)
    first.close()
    until(lambda: not rig.running(old))
    stream(second, 2)
    assert sink.finished == {1, 2}


def test_a_local_campaign_listens_on_loopback_only(serve, connect):
    connect(serve(), "mpi")
    sockets = [s for child in psutil.Process().children() for s in child.net_connections()]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


@pytest.mark.parametrize("side", ["server", "sender"])
def test_an_unusable_library_is_named_and_sockets_still_work(side, sink, serve, connect):
    broken = {"mpi_library": "/nowhere/libmpi.so"}
    port = serve(**(broken if side == "server" else {}))
    with pytest.raises(TransportError, match="/nowhere/libmpi"):
        connect(port, "mpi", **(broken if side == "sender" else {}))
    stream(connect(port, "socket"), 1)
    assert sink.finished == {1}


def test_the_probe_honours_the_settings_and_leaves_nothing():
    assert probe_mpi(cluster()) is None
    assert "MPI probe" in probe_mpi(cluster(mpi_environment={"FI_PROVIDER": "absent"}))
    assert not helpers("probe")


def tunnels(owned, heartbeat=60):
    near = owned(Tunnel.offer(CREDENTIALS, bytes, cluster(heartbeat)))
    near.send(b"early")
    far = owned(Tunnel.join(near.ticket, CREDENTIALS, bytes, cluster(heartbeat)))
    assert far.receive(120) == b"early"
    return near, far


def test_a_tunnel_carries_large_messages_both_ways_until_it_is_closed(owned):
    near, far = tunnels(owned)
    large = np.random.default_rng(0).bytes(5 * 2**20)
    near.send(large)
    far.send(large)
    assert near.receive(120) == far.receive(120) == large
    far.send(b"last")
    far.close()
    assert near.receive(120) == b"last"
    with pytest.raises(LinkClosed):
        near.receive(120)


@faults
def test_both_ends_notice_a_lost_relay(fault, owned):
    ends = tunnels(owned, BRIEF)
    helpers("relay")[0].send_signal(fault)
    for end in ends:
        with pytest.raises(LinkClosed):
            end.receive(120)
        end.close()
    assert not helpers("relay") + helpers("far relay")


def test_a_ticket_is_useless_without_the_secret(owned):
    near = owned(Tunnel.offer(CREDENTIALS, bytes, cluster()))
    near.send(b"scores")
    with pytest.raises(TransportError):
        Tunnel.join(near.ticket, replace(CREDENTIALS, secret=b"guess"), bytes, cluster())
    assert not helpers("far relay")
    assert owned(Tunnel.join(near.ticket, CREDENTIALS, bytes, cluster())).receive(120) == b"scores"


@pytest.mark.slurm
@pytest.mark.skipif(not AVAILABLE, reason="needs root and Slurm")
def test_separate_slurm_jobs_connect_over_mpi(tmp_path):
    def job(node, role):
        task = ["srun", sys.executable, "-m", "tests.transport.rig", role, str(tmp_path)]
        output = str(tmp_path / role)
        return shlex.join(["sbatch", "-w", node, "-o", output, "--wrap", shlex.join(task)])

    script = f"""
        {job("n1", "server_job")} && {job("n2", "sender_job")} &&
        while [ -n "$(squeue -h)" ]; do sleep 0.3; done"""
    sandbox = rig.ROOT / "tests/tools/slurm-sandbox"
    subprocess.run([sandbox, "run", "--", "sh", "-c", script], cwd=rig.ROOT, check=True)
    # Each job prints its node, then whatever is left in that node's /dev/shm.
    assert (tmp_path / "server_job").read_text() == "n1\n"
    assert (tmp_path / "sender_job").read_text() == "n2\n"
    assert_array_equal(np.load(tmp_path / "frames.npy"), frames(7, 3, (3, 2**18)))

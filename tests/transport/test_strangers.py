"""Whoever lacks the credentials gets nothing in and nothing out, and stalls nobody."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from ogas_hpc.domain import encode
from ogas_hpc.transport import Closed, FrameSender, Hub, Link, LinkClosed, TransportError, handshake
from ogas_hpc.transport.frames import HEADER, Goodbye, Hello, Kind, Opening, Welcome
from ogas_hpc.transport.handshake import MAGIC, TOKEN
from tests.transport import rig
from tests.transport.rig import CREDENTIALS, address, until

GREETING = len(MAGIC) + TOKEN
impostors = pytest.mark.parametrize(
    "impostor",
    [
        replace(CREDENTIALS, secret=b"guess"),
        replace(CREDENTIALS, campaign="another"),
        replace(CREDENTIALS, incarnation=2),
    ],
    ids=["secret", "campaign", "incarnation"],
)


@pytest.fixture
def hub(owned):
    return owned(Hub("127.0.0.1", CREDENTIALS, str, 60))


@pytest.fixture
def knock(owned):
    return lambda port: owned(socket.create_connection(("127.0.0.1", port), 120))


def read_to_the_end(connection):
    data = b""
    with contextlib.suppress(ConnectionResetError):
        while piece := connection.recv(4096):
            data += piece
    return data


def assert_only_friends_are_heard(hub):
    with contextlib.closing(Link.connect(address(hub.port), CREDENTIALS, str, 60)) as link:
        link.send("friend")
        assert [message for _, message in hub.poll(120)] == ["friend"]


@impostors
def test_other_credentials_cannot_link(impostor, hub):
    with pytest.raises(LinkClosed, match="another campaign"):
        Link.connect(address(hub.port), impostor, str, 60)
    assert_only_friends_are_heard(hub)


@impostors
def test_other_credentials_send_no_frame_and_start_no_mpi(impostor, transport, serve):
    with pytest.raises(TransportError, match="another campaign"):
        FrameSender(rig.address(serve()), impostor, transport, rig.cluster())
    assert not rig.helpers("gateway") + rig.helpers("courier")


@pytest.mark.parametrize("garbage", [b"G", b"\xff" * 4096, MAGIC + bytes(4096)], ids=len)
def test_garbage_is_refused_without_waiting(garbage, monkeypatch, hub, knock):
    monkeypatch.setattr(handshake, "PATIENCE", 3600)
    stranger = knock(hub.port)
    stranger.sendall(garbage)
    assert len(read_to_the_end(stranger)) <= GREETING
    assert_only_friends_are_heard(hub)


def test_a_handshake_left_half_done_times_out(monkeypatch, hub, knock):
    monkeypatch.setattr(handshake, "PATIENCE", 0.01)
    stranger = knock(hub.port)
    stranger.sendall(MAGIC)
    assert len(read_to_the_end(stranger)) <= GREETING


def test_silent_crowds_are_bounded_and_stall_nobody(monkeypatch, owned, knock):
    monkeypatch.setattr(handshake, "PATIENCE", 3600)
    monkeypatch.setattr(handshake, "MAX_STRANGERS", 20)
    hub = owned(Hub("127.0.0.1", CREDENTIALS, str, 60))
    crowd = [knock(hub.port) for _ in range(100)]
    assert_only_friends_are_heard(hub)
    assert all(len(read_to_the_end(stranger)) == GREETING for stranger in crowd[:80])


def test_a_false_server_learns_nothing_that_it_can_use(hub, owned, knock):
    false = owned(socket.create_server(("127.0.0.1", 0)))
    with ThreadPoolExecutor() as pool:
        linking = pool.submit(Link.connect, address(false.getsockname()[1]), CREDENTIALS, str, 60)
        victim = owned(false.accept()[0])
        victim.sendall(MAGIC + bytes(TOKEN))
        answer = victim.recv(handshake.ANSWER, socket.MSG_WAITALL)
        victim.sendall(answer[-TOKEN:])  # Its own proof, reflected.
        assert isinstance(linking.exception(), LinkClosed)
    assert CREDENTIALS.secret not in answer + read_to_the_end(victim)
    replay = knock(hub.port)
    replay.sendall(answer)
    assert len(read_to_the_end(replay)) == GREETING


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\xff\xff\xff\xff", "limit"),
        (b"\1\0\0\0\xc1", "malformed"),
        (b"\x09\0\0\0\xa8a", "closed"),
    ],
)
def test_a_peer_that_talks_nonsense_is_dropped(data, reason, hub, owned):
    connection = owned(handshake.connect(address(hub.port), CREDENTIALS))
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)
    ((_, message),) = hub.poll(120)
    assert isinstance(message, Closed) and reason in message.reason
    assert_only_friends_are_heard(hub)


def opening(shape, mesh=0):
    body = encode(Opening(rig.assignment(1), shape, mesh))
    return HEADER.pack(Kind.OPEN, 0, len(body)) + body


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\xff" * HEADER.size, "malformed"),
        (HEADER.pack(Kind.OPEN, 0, 2**32 - 1), "malformed"),
        (HEADER.pack(Kind.OPEN, 0, 1) + b"\xc1", "malformed"),
        (HEADER.pack(Kind.BLOCK, 0, 1), "malformed"),
        (opening((2**40, 2**40)), "16 GiB"),
        (opening((-2, -2)), "empty"),
        (opening((4,)) + HEADER.pack(Kind.BLOCK, 0, 2**32 - 1), "not allowed"),
        (opening((4,)) + HEADER.pack(Kind.BLOCK, 0, 1) + bytes(15), "closed"),
        (opening((4,)) + HEADER.pack(Kind.FINISH, 0, 2**32 - 1), "not allowed"),
        (opening((4,)) + HEADER.pack(Kind.FINISH, 0, 1) + bytes(15), "closed"),
        (opening((4,), mesh=8) + HEADER.pack(Kind.FINISH, 0, 1), "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_absurd_or_cut_frames_store_nothing(data, reason, sink, serve, owned):
    link = owned(Link.connect(address(serve()), CREDENTIALS, Welcome | Goodbye, 60))
    link.send(Hello(mpi=False))
    welcome = link.receive(120)
    connection = owned(handshake.connect(address(welcome.port), CREDENTIALS))
    connection.sendall(welcome.ticket + data)
    connection.shutdown(socket.SHUT_WR)
    assert reason in link.receive(120).reason
    until(lambda: sink.dropped == set(sink.blocks))
    assert not sink.reserved and not any(sink.blocks.values()) and not sink.finished

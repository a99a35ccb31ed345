import signal
import socket
import time

import numpy as np
import pytest

from ogas_hpc.domain import Address, Scores
from ogas_hpc.transport import Closed, Hub, Link, LinkClosed, handshake, wire
from tests.transport.rig import BRIEF, CREDENTIALS, address, until


@pytest.fixture
def linked(owned):
    def start(incoming=str, heartbeat=60):
        hub = owned(Hub("127.0.0.1", CREDENTIALS, incoming, heartbeat))
        return hub, owned(Link.connect(address(hub.port), CREDENTIALS, incoming, heartbeat))

    return start


def take(hub, count):
    events = []
    until(lambda: events.extend(hub.poll(1)) or len(events) >= count)
    return events


def test_records_with_arrays_cross_in_order_both_ways(linked):
    hub, link = linked(Scores)
    assert link.receive(0) is None and hub.poll(0) == []
    for step in range(50):
        link.send(Scores(step, np.arange(step), np.ones((step, 2)), np.zeros(step)))
    for peer, message in take(hub, 50):
        peer.send(message)
    echoes = [link.receive(120) for _ in range(50)]
    assert [(echo.step, echo.units.shape) for echo in echoes] == [(n, (n, 2)) for n in range(50)]


def test_closing_a_hub_first_delivers_what_was_sent(linked):
    hub, link = linked(bytes)
    link.send(b"hello")
    ((peer, _),) = take(hub, 1)
    peer.send(bytes(2**24))
    hub.close()
    assert link.receive(120) == bytes(2**24)
    for _ in range(2):
        with pytest.raises(LinkClosed):
            link.receive(120)
    assert link.closed


def test_closing_a_link_first_delivers_what_was_sent(linked):
    hub, link = linked(bytes)
    link.send(bytes(2**24))
    link.close()
    assert [type(message) for _, message in take(hub, 2)] == [bytes, Closed]


def test_a_closed_peer_is_reported_once_and_sending_to_it_is_harmless(linked):
    hub, link = linked()
    link.send("hello")
    ((peer, _),) = take(hub, 1)
    peer.close()
    peer.close()
    peer.send("too late")
    with pytest.raises(LinkClosed):
        link.receive(120)
    hub.close()
    assert [(who, type(message)) for who, message in hub.poll(0)] == [(peer, Closed)]


def test_hosts_are_tried_in_order(owned):
    hub = owned(Hub("127.0.0.1", CREDENTIALS, str, 60))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.2", hub.port))
        both = Address(("127.0.0.2", "127.0.0.1"), hub.port)
        owned(Link.connect(both, CREDENTIALS, str, 60)).send("found")
        assert take(hub, 1)[0][1] == "found"
        with pytest.raises(LinkClosed, match=r"127\.0\.0\.2"):
            Link.connect(Address(both.hosts[:1], hub.port), CREDENTIALS, str, 60)


@pytest.mark.slow
def test_a_hub_serves_thousands_of_peers(owned):
    hub = owned(Hub("127.0.0.1", CREDENTIALS, int, 600))
    for number in range(2000):
        owned(handshake.connect(address(hub.port), CREDENTIALS)).sendall(wire.pack(number))
    events = dict(take(hub, 2000))
    assert sorted(events.values()) == list(range(2000))


@pytest.mark.slow
def test_busy_owners_stay_connected_and_a_frozen_one_does_not(linked, spawn):
    hub, link = linked(heartbeat=BRIEF)
    process, _ = spawn("idle_link", hub.port)
    ((frozen, _),) = take(hub, 1)
    process.send_signal(signal.SIGSTOP)
    time.sleep(2 * BRIEF)
    assert take(hub, 1) == [(frozen, Closed(f"the peer was silent for {BRIEF} s"))]
    assert not link.closed

import socket

import pytest

from ogas_hpc.domain import CampaignError
from ogas_hpc.transport import hosts, listen_hosts
from tests.transport.rig import cluster

NODE = {"127.0.0.1": "lo", "169.254.3.1": "usb0", "10.1.0.5": "eth0", "10.2.0.5": "ib0"}


@pytest.fixture(autouse=True)
def node(monkeypatch):
    monkeypatch.setattr(hosts, "_interfaces", lambda: NODE)


def test_a_local_campaign_stays_on_loopback():
    assert listen_hosts(cluster(interface="ib0")) == ("127.0.0.1", ("127.0.0.1",))


@pytest.mark.parametrize(("resolved", "first"), [("127.0.1.1", "10.1.0.5"), ("10.2.0.5",) * 2])
def test_a_node_advertises_its_real_addresses_the_named_one_first(monkeypatch, resolved, first):
    monkeypatch.setattr(socket, "gethostbyname_ex", lambda name: (name, [], [resolved]))
    _, advertised = listen_hosts(cluster(scheduler="slurm"))
    assert (advertised[0], advertised[2:]) == (first, ("169.254.3.1",))


def test_a_named_interface_is_the_only_one_bound():
    assert listen_hosts(cluster(scheduler="slurm", interface="ib0")) == ("10.2.0.5", ("10.2.0.5",))


def test_a_missing_interface_is_reported_with_those_that_exist():
    with pytest.raises(CampaignError, match=r"cluster\.interface(.|\n)*eth0, ib0"):
        listen_hosts(cluster(scheduler="slurm", interface="hsn0"))

"""Which of a node's addresses other jobs should use."""

import contextlib
import ipaddress
import socket
from typing import TYPE_CHECKING

import psutil

from ogas_hpc.domain import CampaignError

if TYPE_CHECKING:  # Here and elsewhere: helper processes start sooner without pydantic.
    from ogas_hpc.config.cluster import ClusterSettings

LOOPBACK = "127.0.0.1"


def listen_hosts(cluster: "ClusterSettings") -> tuple[str, tuple[str, ...]]:
    """Return the host to bind, and the hosts to advertise, likeliest first."""
    if cluster.scheduler == "local":
        return LOOPBACK, (LOOPBACK,)
    interfaces = _interfaces()
    if cluster.interface is not None:
        for host, name in interfaces.items():
            if name == cluster.interface:
                return host, (host,)
        raise CampaignError(
            f"{socket.gethostname()} has no running interface {cluster.interface!r} "
            "with an IPv4 address",
            f"name one of {', '.join(sorted(set(interfaces.values())))}, or remove the key",
            key="cluster.interface",
        )
    hosts = [host for host in interfaces if not ipaddress.ip_address(host).is_loopback]
    if not hosts:
        return LOOPBACK, (LOOPBACK,)
    # The host name often resolves to 127.0.1.1, so it only ranks the real addresses.
    named = []
    with contextlib.suppress(OSError):
        named = socket.gethostbyname_ex(socket.gethostname())[2]
    hosts.sort(key=lambda host: (host not in named, ipaddress.ip_address(host).is_link_local))
    return "0.0.0.0", tuple(hosts)


def interface_of(host: str) -> str:
    """Name the interface that has the address `host`."""
    return _interfaces().get(host, "lo")


def _interfaces() -> dict[str, str]:
    running = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    return {
        address.address: name
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if name in running and address.family == socket.AF_INET
    }

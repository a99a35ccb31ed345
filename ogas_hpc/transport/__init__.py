"""Authenticated connections between a campaign's jobs: messages, and frames by socket or MPI."""

from ogas_hpc.transport.errors import Fenced, LinkClosed, TransportError
from ogas_hpc.transport.hosts import listen_hosts
from ogas_hpc.transport.link import Hub, Link
from ogas_hpc.transport.switchboard import Closed, Peer

__all__ = [
    "Closed",
    "Fenced",
    "Hub",
    "Link",
    "LinkClosed",
    "Peer",
    "TransportError",
    "listen_hosts",
]

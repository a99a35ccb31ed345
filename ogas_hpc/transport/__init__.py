"""Authenticated connections between a campaign's jobs: messages, and frames by socket or MPI."""

from ogas_hpc.transport.errors import Fenced, LinkClosed, TransportError
from ogas_hpc.transport.hosts import listen_hosts
from ogas_hpc.transport.link import Hub, Link
from ogas_hpc.transport.mpi.process import probe_mpi
from ogas_hpc.transport.mpi.tunnel import Tunnel
from ogas_hpc.transport.sender import FrameSender, Stream
from ogas_hpc.transport.server import FrameServer
from ogas_hpc.transport.switchboard import Closed, Peer

__all__ = [
    "Closed", "Fenced", "FrameSender", "FrameServer", "Hub", "Link", "LinkClosed", "Peer", "Stream",
    "TransportError", "Tunnel", "listen_hosts", "probe_mpi",
]  # fmt: skip

"""A link whose bytes cross an MPI intercommunicator, through a child at each end."""

import secrets
import socket
from typing import TYPE_CHECKING, Any

from ogas_hpc.domain import Credentials
from ogas_hpc.transport.errors import TransportError
from ogas_hpc.transport.handshake import prove
from ogas_hpc.transport.hosts import listen_hosts
from ogas_hpc.transport.link import Link
from ogas_hpc.transport.mpi.process import MpiProcess

if TYPE_CHECKING:
    from ogas_hpc.config.cluster import ClusterSettings


class Tunnel(Link):
    """Heartbeats go from end to end, so they cover both children too."""

    ticket: str

    @classmethod
    def offer(cls, credentials: Credentials, incoming: Any, cluster: "ClusterSettings") -> "Tunnel":
        """Return a tunnel that closes unless one peer joins it soon, with its `ticket`."""
        host, nonce = listen_hosts(cluster)[1][0], secrets.token_hex(16)
        proofs = [prove(credentials, side, nonce.encode()) for side in ("offer", "join")]
        tunnel = cls(host, "", proofs, incoming, cluster)
        tunnel.ticket = f"{host} {nonce} {tunnel._relay.ready()}"
        return tunnel

    @classmethod
    def join(
        cls, ticket: str, credentials: Credentials, incoming: Any, cluster: "ClusterSettings"
    ) -> "Tunnel":
        try:
            far_host, nonce, port = ticket.split(" ", 2)
            with socket.socket(type=socket.SOCK_DGRAM) as route:
                route.connect((far_host, 1))  # Sends nothing: it only picks our interface.
                host = route.getsockname()[0]
        except (OSError, ValueError) as error:
            raise TransportError(f"cannot use the ticket {ticket!r}: {error}") from error
        proofs = [prove(credentials, side, nonce.encode()) for side in ("join", "offer")]
        return cls(host, port, proofs, incoming, cluster)

    def __init__(
        self, host: str, port: str, proofs: list[bytes], incoming: Any, cluster: "ClusterSettings"
    ) -> None:
        near, far = socket.socketpair()
        with near, far:
            self._relay = MpiProcess("relay", cluster, host, [far.fileno()])
            self._relay.tell((port, *proofs))
            self._relay.ready()
            super().__init__(near.dup(), incoming, cluster.heartbeat)

    def close(self) -> None:
        super().close()
        self._relay.kill("was closed")

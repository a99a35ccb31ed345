"""The coordinator's line to the sampler: its control link and, where MPI works, a tunnel."""

import logging

from ogas_hpc.background import Background
from ogas_hpc.config.cluster import ClusterSettings
from ogas_hpc.domain import Credentials, State
from ogas_hpc.domain.messages import Adopt, Command, JoinTunnel, Proposed, Report, ReportState
from ogas_hpc.transport import LinkClosed, Peer, TransportError, Tunnel

log = logging.getLogger(__name__)

_TUNNEL_TRIES = 3


class SamplerLink:
    def __init__(
        self, cluster: ClusterSettings, credentials: Credentials, state: State | None
    ) -> None:
        self._cluster, self._credentials = cluster, credentials
        self.state = state
        """The newest that the sampler has reported. Its replacement starts from there."""
        self.state_due = False
        self.peer: Peer | None = None
        self.transport = ""
        """What carries scores and points."""
        self.lines = 0
        """Counts the changes of peer or tunnel, at each of which a message may be lost."""
        self._tunnel: Tunnel | None = None
        self._tunnels_left = 0
        self._background = Background()

    def join(self, peer: Peer, step: int) -> None:
        if self.peer:
            self.peer.close()
            self.leave(self.peer)
        self.peer, self.transport, self._tunnels_left = peer, "socket", _TUNNEL_TRIES
        peer.send(Adopt(self.state, step))

    def leave(self, peer: Peer) -> None:
        if peer is self.peer:
            self._close_tunnel()
            self.peer, self.state_due, self.transport = None, False, ""

    def send(self, message: Command) -> None:
        if self._tunnel and self.transport == "mpi":
            self._tunnel.send(message)
        elif self.peer:
            self.peer.send(message)

    def ask_for_state(self) -> None:
        if self.peer:
            self.peer.send(ReportState())
            self.state_due = True

    def tick(self, use_mpi: bool) -> list[Proposed]:
        """Return what has come through the tunnel."""
        wants_tunnel = use_mpi and self.peer and not self._tunnel and self._tunnels_left
        if self._background.settle() and wants_tunnel:
            self._tunnels_left -= 1
            self._background.run(self._offer_tunnel, self._invite)
        heard = []
        try:
            while self._tunnel and (message := self._tunnel.receive(0)):
                self.transport = "mpi"
                if isinstance(message, Proposed):
                    heard.append(message)
        except LinkClosed as error:
            log.warning("the MPI link to the sampler broke: %s", error)
            self._close_tunnel()
        return heard

    def _offer_tunnel(self) -> Tunnel | None:
        try:
            return Tunnel.offer(self._credentials, Report, self._cluster)
        except TransportError as error:
            log.warning("no MPI link to the sampler: %s", error)
            return None

    def _invite(self, tunnel: Tunnel | None) -> None:
        self._tunnel = tunnel
        if tunnel and self.peer:
            self.peer.send(JoinTunnel(tunnel.ticket))
        else:
            self._close_tunnel()

    def _close_tunnel(self) -> None:
        if self._tunnel:
            self._background.run(self._tunnel.close)
        self._tunnel, self.transport = None, "socket"
        self.lines += 1

"""A link whose bytes cross an MPI intercommunicator, through a relay child at each end."""

import contextlib
import secrets
import socket
import threading
from typing import TYPE_CHECKING, Any

from ogas_hpc.domain import Address, Credentials, decoder
from ogas_hpc.transport.errors import TransportError
from ogas_hpc.transport.frames import KNOCK, Gate
from ogas_hpc.transport.handshake import PATIENCE, TOKEN, Door, connect
from ogas_hpc.transport.hosts import listen_hosts
from ogas_hpc.transport.link import Link
from ogas_hpc.transport.mpi.process import MpiProcess, start_limit
from ogas_hpc.transport.wire import Parser, pack

if TYPE_CHECKING:
    from ogas_hpc.config.cluster import ClusterSettings


class Tunnel(Link):
    """Heartbeats go from end to end, so they cover both children too."""

    ticket: str

    @classmethod
    def offer(cls, credentials: Credentials, incoming: Any, cluster: "ClusterSettings") -> "Tunnel":
        """Return a tunnel that closes unless one peer joins it soon, with its `ticket`."""
        host = listen_hosts(cluster)[1][0]
        with contextlib.ExitStack() as owned:
            relay, stream = _start("relay", cluster, host, owned)
            gate = Gate(relay.ready(), secrets.token_bytes(TOKEN))
            unused = threading.Lock()

            def greet(connection: socket.socket) -> None:
                with connection, contextlib.suppress(OSError):
                    connection.settimeout(start_limit(cluster.heartbeat))
                    connection.sendall(pack(gate))
                    if connection.recv(len(KNOCK)) and unused.acquire(blocking=False):
                        relay.channel.send(gate.token)

            def admit(connection: socket.socket) -> None:
                threading.Thread(target=greet, args=(connection,), daemon=True).start()

            door = owned.enter_context(contextlib.closing(Door(host, credentials, admit)))
            tunnel = cls(stream.dup(), incoming, cluster.heartbeat, owned.pop_all())
        tunnel.ticket = f"{host}:{door.port}"
        return tunnel

    @classmethod
    def join(
        cls, ticket: str, credentials: Credentials, incoming: Any, cluster: "ClusterSettings"
    ) -> "Tunnel":
        host, _, port = ticket.rpartition(":")
        with (
            connect(Address((host,), int(port)), credentials) as connection,
            contextlib.ExitStack() as owned,
        ):
            gate = _read_gate(connection)
            relay, stream = _start("far relay", cluster, connection.getsockname()[0], owned)
            relay.enter(gate, connection)
            return cls(stream.dup(), incoming, cluster.heartbeat, owned.pop_all())

    def __init__(
        self, stream: socket.socket, incoming: Any, heartbeat: float, owned: contextlib.ExitStack
    ) -> None:
        super().__init__(stream, incoming, heartbeat)
        self._owned = owned

    def close(self) -> None:
        super().close()
        self._owned.close()


def _start(
    role: str, cluster: "ClusterSettings", host: str, owned: contextlib.ExitStack
) -> tuple[MpiProcess, socket.socket]:
    near, far = map(owned.enter_context, socket.socketpair())
    relay = MpiProcess(role, cluster, host, [far.fileno()], lambda _: far.close())
    owned.callback(relay.close)
    return relay, near


def _read_gate(connection: socket.socket) -> Gate:
    parser = Parser(decoder(Gate))
    connection.settimeout(PATIENCE)
    with contextlib.suppress(OSError):
        while data := connection.recv(4096):
            if gates := list[Gate](parser.feed(data)):
                return gates[0]
    raise TransportError("the other end of the tunnel did not answer")

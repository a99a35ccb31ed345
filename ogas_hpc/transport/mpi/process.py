"""An MPI child, as its parent sees it."""

import socket
import struct
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ogas_hpc.domain import encode
from ogas_hpc.processes import Child, describe_exit
from ogas_hpc.transport.errors import TransportError
from ogas_hpc.transport.frames import KNOCK, Gate
from ogas_hpc.transport.handshake import hang_up
from ogas_hpc.transport.hosts import LOOPBACK, interface_of
from ogas_hpc.transport.mpi.pmi import Launcher
from ogas_hpc.transport.switchboard import BEATS

if TYPE_CHECKING:
    from ogas_hpc.config.cluster import ClusterSettings

HELPER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
ORDER = struct.Struct("<qq")
"""The offset and size of one message to send or receive."""
RECEIPT = b"."
"""The child's answer, once that message has landed."""
DISCARD = -1
"""The offset of a message that nobody wants."""


def start_limit(heartbeat: float) -> float:
    """Seconds for a child to start and connect."""
    return max(heartbeat, 30)


class MpiProcess:
    """Runs `role`, on the interface that has `host`, under a watchdog thread.

    The child writes lines on a lifeline: PMI requests, `ready`, `connecting`, `beat` and `failed`.
    `lost` is told the reason once the child is dead.
    """

    def __init__(
        self,
        role: str,
        cluster: "ClusterSettings",
        host: str,
        shared: Sequence[int] = (),
        lost: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.reason = ""
        """Why the child has ended, or is about to."""
        self._role, self._heartbeat, self._lost = role, cluster.heartbeat, lost
        self._greeting: str | None = None
        self._started, self._dead = threading.Event(), threading.Event()
        self.channel, channel = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lifeline, lifeline = socket.socketpair()
        arguments = (_environment(cluster, host), lifeline, channel, shared)
        threading.Thread(target=self._run, args=arguments, name=role, daemon=True).start()

    def enter(self, gate: Gate, far_end: socket.socket) -> None:
        """Have the child connect to `gate`, and pass its knock on."""
        try:
            self.channel.send(encode(gate), socket.MSG_NOSIGNAL)
            far_end.sendall(self.channel.recv(len(KNOCK)), socket.MSG_NOSIGNAL)
        except OSError as error:
            self._dead.wait(1)  # A child that has died has a better reason.
            self.kill(f"could not connect: {error}")
        self.ready()

    def ready(self) -> str:
        """Wait until the child is at work, and return what it said then."""
        self._started.wait()
        if self._greeting is None:
            raise TransportError(self.reason)
        return self._greeting

    def stop(self, why: str = "was closed") -> None:
        self.reason = self.reason or f"the MPI {self._role} {why}"
        hang_up(self._lifeline)

    def kill(self, why: str = "") -> str:
        """Return the reason once the child is dead, and so writes to no memory."""
        if why:
            self.stop(why)
        hang_up(self._lifeline)
        self._dead.wait()
        return self.reason

    def close(self) -> None:
        self.kill("was closed")
        self.channel.close()

    def _run(
        self,
        environment: dict[str, str],
        lifeline: socket.socket,
        channel: socket.socket,
        shared: Sequence[int],
    ) -> None:
        descriptors = [lifeline.fileno(), channel.fileno(), *shared]
        ending = "could not start"
        try:
            with lifeline, channel:
                child = Child(
                    "ogas_hpc.transport.mpi.child",
                    self._role,
                    self._heartbeat,
                    *descriptors,
                    environment={**environment, "PMI_FD": str(lifeline.fileno())},
                    descriptors=descriptors,
                )
            try:
                self._watch()
            finally:
                child.kill()
                # MPICH's own file, if the child died before it could remove it.
                if self._greeting is None:
                    Path(f"/dev/shm/mpich_shm_{child.pid:x}_0").unlink(missing_ok=True)
                ending = describe_exit(child.exit_code or 0)
        except (OSError, ValueError) as error:
            ending = str(error)
        finally:
            self.stop(ending)
            self._lifeline.close()
            self._dead.set()
            self._started.set()
            self._lost(self.reason)

    def _watch(self) -> None:
        launcher, held, missed = Launcher(), b"", 0
        patience = start_limit(self._heartbeat)
        self._lifeline.settimeout(patience / BEATS)
        while missed < BEATS:
            try:
                data = self._lifeline.recv(2**16)
            except TimeoutError:
                missed += 1
                continue
            except ConnectionError:
                return
            if not data:
                return
            missed = 0
            *lines, held = (held + data).split(b"\n")
            for line in (line.decode(errors="replace") for line in lines):
                word, _, rest = line.partition(" ")
                limit = self._heartbeat if word in ("ready", "beat") else patience
                self._lifeline.settimeout(limit / BEATS)
                if word == "ready":
                    self._greeting = rest
                    self._started.set()
                elif word == "failed":
                    raise TransportError(f"failed: {rest}")
                elif word not in ("beat", "connecting"):
                    self._lifeline.sendall(launcher.answer(line).encode(), socket.MSG_NOSIGNAL)
        raise TransportError("hung" if self._started.is_set() else "did not connect in time")


def probe_mpi(cluster: "ClusterSettings") -> str | None:
    """Return why an MPI child cannot start and open a port here, or None if it can."""
    process = MpiProcess("probe", cluster, LOOPBACK)
    try:
        process.ready()
    except TransportError as error:
        return str(error)
    finally:
        process.close()
    return None


def _environment(cluster: "ClusterSettings", host: str) -> dict[str, str]:
    interface = interface_of(host)
    return {
        **HELPER_ENVIRONMENT,
        "PMI_RANK": "0",
        "PMI_SIZE": "1",
        # Of the providers, TCP copes best with dead peers.
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": interface,
        "MPIR_CVAR_CH4_NETMOD": "ofi",
        "MPIR_CVAR_ENABLE_GPU": "0",
        "I_MPI_FABRICS": "ofi",
        "I_MPI_SPAWN": "on",
        "OMPI_MCA_btl_tcp_if_include": interface,
        **({"MPI4PY_LIBMPI": cluster.mpi_library} if cluster.mpi_library else {}),
        **cluster.mpi_environment,
    }

"""MPI while it works; sockets where it does not, or keeps breaking."""

import logging
import math

from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError
from ogas_hpc.domain.messages import Transport
from ogas_hpc.store.journal import Journal

log = logging.getLogger(__name__)

_BREAKS = 3
_BREAKS_FORGOTTEN_AFTER = 3600


class TransportChoice:
    def __init__(self, campaign: Campaign, journal: Journal) -> None:
        self._cluster, self._journal = campaign.cluster, journal
        attempts_at_once = campaign.in_flight
        self._losses_allowed = (campaign.cluster.max_restarts + 1) * attempts_at_once
        self._losses = self._breaks = 0
        self._last_break = -math.inf
        self._proven = False

    @property
    def name(self) -> Transport:
        if self._cluster.transport != "auto":
            return self._cluster.transport
        return "socket" if self._journal.mpi_fault else "mpi"

    def rule_out_mpi(self, cause: str) -> None:
        if self._cluster.transport == "mpi":
            raise CampaignError(
                f"MPI does not work here: {cause}",
                'install "ogas-hpc[local]", name a library in cluster.mpi_library, or use "auto"',
                key="cluster.transport",
            )
        if self.name == "mpi":
            log.warning("frames travel over sockets, as MPI failed: %s", cause)
            self._journal.mpi_fault, self._losses = cause, 0

    def worked(self) -> None:
        self._proven, self._losses = True, 0

    def broke(self, cause: str, now: float) -> None:
        self._losses += 1
        quiet = now - self._last_break
        if quiet > self._cluster.heartbeat:  # One dead gateway fails all its senders at once.
            self._breaks = 1 + self._breaks * (quiet < _BREAKS_FORGOTTEN_AFTER)
            self._last_break = now
        hopeless = self._losses > self._losses_allowed
        if self._cluster.transport == "auto" and self.name == "mpi":
            if hopeless or not self._proven or self._breaks >= _BREAKS:
                self.rule_out_mpi(cause)
        elif hopeless:
            raise CampaignError(
                f"frames do not reach the trainer over {self.name}: {cause}",
                "run `ogas doctor`; set cluster.interface, or choose another transport",
                key="cluster.transport",
            )

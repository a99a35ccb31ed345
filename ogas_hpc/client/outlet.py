"""How an attempt's frames leave: as they are or, on a mesh, thinned and behind their mesh."""

import numpy as np
from msgspec.structs import replace

from ogas_hpc.config import Campaign
from ogas_hpc.domain import TRAINING, Array, Assignment, Geometry
from ogas_hpc.domain.frame import Frame
from ogas_hpc.domain.parcel import pack
from ogas_hpc.solvers.meshes import MeshFrame
from ogas_hpc.solvers.thinning import Subset
from ogas_hpc.store.spool import SPOOL
from ogas_hpc.transport import FrameSender, Stream


class Outlet:
    def __init__(self, sender: FrameSender, assignment: Assignment, campaign: Campaign) -> None:
        self._sender, self._assignment, self._campaign = sender, assignment, campaign
        self._streams: dict[Subset | None, Stream] = {}
        self._mesh: Geometry | None = None

    def send(self, frame: Frame, values: Array) -> None:
        """`values` are the frame's, in the campaign's order of fields."""
        if isinstance(frame, MeshFrame):
            self._send_on_mesh(frame, values)
            return
        if not self._streams:
            self._streams[None] = self._sender.open(self._assignment, values.shape)
        self._streams[None].send(values)

    def finish(self) -> None:
        for stream in self._streams.values():
            stream.finish()

    def abort(self) -> None:
        for stream in self._streams.values():
            stream.abort()

    def _send_on_mesh(self, frame: MeshFrame, values: Array) -> None:
        for subset in list(self._streams) or self._subsets(frame):
            part = subset.values(values) if subset else values
            if frame.geometry is not self._mesh:
                parcel = subset.parcel(frame.geometry) if subset else pack(frame.geometry)
                if subset not in self._streams:
                    opening = self._purposed(subset), part.shape, len(parcel)
                    self._streams[subset] = self._sender.open(*opening)
                self._streams[subset].send_mesh(parcel)
            self._streams[subset].send(part)
        self._mesh = frame.geometry

    def _subsets(self, first: MeshFrame) -> list[Subset | None]:
        """None is the whole run. An archive's copy comes first, so that no done run lacks it."""
        campaign, attempt = self._campaign, self._assignment.attempt
        if attempt.purpose != TRAINING:
            return [None]
        subset = Subset(campaign, first, np.random.default_rng([campaign.seed, attempt.simulation]))
        return [None, subset] if campaign.data.archive else [subset]

    def _purposed(self, subset: Subset | None) -> Assignment:
        attempt = self._assignment.attempt
        if subset or attempt.purpose != TRAINING:
            return self._assignment
        return replace(self._assignment, attempt=replace(attempt, purpose=SPOOL))
